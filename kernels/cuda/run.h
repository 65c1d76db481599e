// The CUDA kernels. Each is queued on `stream`, a cudaStream_t, and returns its name.
#pragma once

#include <string_view>

#include "kernels/attention.h"
#include "kernels/cdist.h"
#include "kernels/copy.h"
#include "kernels/quantize.h"

namespace rankcheck::kernels::cuda {

std::string_view run(const CopyArgs& args, void* stream);
std::string_view run(const QuantizeArgs& args, void* stream);
std::string_view run(const SumArgs& args, void* stream);
std::string_view run(const AttentionArgs& args, void* stream);
std::string_view run(const CdistArgs& args, void* stream);

}  // namespace rankcheck::kernels::cuda
