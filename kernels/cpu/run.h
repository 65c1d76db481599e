// The CPU kernels. Each runs at once and returns its name.
#pragma once

#include <string_view>

#include "kernels/attention.h"
#include "kernels/cdist.h"
#include "kernels/copy.h"
#include "kernels/quantize.h"

namespace rankcheck::kernels::cpu {

std::string_view run(const CopyArgs& args);
std::string_view run(const QuantizeArgs& args);
std::string_view run(const SumArgs& args);
std::string_view run(const AttentionArgs& args);
std::string_view run(const CdistArgs& args);

}  // namespace rankcheck::kernels::cpu
