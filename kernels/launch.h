// The one way to start a kernel. A family is an argument struct and an overload of run() on each backend.
#pragma once

#include <string_view>
#include <variant>

#include "kernels/attention.h"
#include "kernels/cdist.h"
#include "kernels/copy.h"
#include "kernels/device.h"
#include "kernels/quantize.h"

namespace rankcheck::kernels {

using Call = std::variant<CopyArgs, QuantizeArgs, SumArgs, AttentionArgs, CdistArgs>;

// Queues the call on the device's stream, and names the kernel that it chose.
std::string_view launch(Device& device, const Call& call);

}  // namespace rankcheck::kernels
