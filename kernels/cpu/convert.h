// The CPU kernels' own conversions between fp32 and the operand types: fp32, fp16 and bf16. They throw
// for any other type.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/dtype.h"

namespace rankcheck::kernels::cpu {

// Strides are in elements.
struct RowShape {
    int64_t length = 0;
    int64_t rows = 1;
    int64_t source_stride = 0;
    int64_t target_stride = 0;
};

void widen(DType type, const std::byte* source, const RowShape& shape, float* target);

// The same for a KV cache, which may hold fp8 too.
void widen_cached(DType type, const std::byte* source, const RowShape& shape, float* target);

// Rounds to nearest, ties to even. A NaN keeps its sign and sets all its other bits.
void narrow(DType type, const float* source, int64_t count, std::byte* target);

}  // namespace rankcheck::kernels::cpu
