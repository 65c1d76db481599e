// The residual connection and RMSNorm that follow an all-reduce.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/operand.h"

namespace rankcheck::kernels {

// residual = sum + residual_in, rounded. From that, out = residual / sqrt(mean of its squares + eps) * (weight +
// offset).
struct RmsNormArgs {
    DType dtype = DType::Fp32;  // of every tensor
    int64_t rows = 0;
    int64_t hidden = 1;
    float eps = 0;
    float weight_offset = 0;
    const std::byte* sum = nullptr;
    const std::byte* residual_in = nullptr;
    const std::byte* weight = nullptr;  // [hidden]
    std::byte* residual = nullptr;
    std::byte* out = nullptr;
};

inline Operand first_read(const RmsNormArgs& args, DType /*dtype*/) {
    return {args.sum, args.dtype, args.rows * args.hidden};
}

}  // namespace rankcheck::kernels
