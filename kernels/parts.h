// Joins partial results, which are kept in fp32.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/operand.h"

namespace rankcheck::kernels {

// Attention over some of the keys: `out` is [rows, dim], and a row that saw none of them has an lse of -infinity.
struct AttentionPart {
    const float* out = nullptr;
    const float* lse = nullptr;
};

// Attention over the keys of two parts. The results may take the place of `earlier`.
struct MergeArgs {
    AttentionPart earlier;  // optional
    AttentionPart part;
    DType dtype = DType::Fp32;  // of `out`
    std::byte* out = nullptr;
    float* lse = nullptr;
    float lse_gain = 1;
    int64_t rows = 0;
    int dim = 1;
};

// Adds up `parts` matrices in their order, and rounds the sum. With none, it writes zeros.
struct AddArgs {
    const float* source = nullptr;
    int parts = 1;
    int64_t part_pitch = 0;  // all pitches are in elements
    int64_t source_pitch = 0;
    DType dtype = DType::Fp32;
    std::byte* target = nullptr;
    int64_t target_pitch = 0;
    int64_t rows = 1;
    int64_t columns = 0;
};

inline Operand first_read(const MergeArgs& args, DType /*dtype*/) {
    return {reinterpret_cast<const std::byte*>(args.part.out), DType::Fp32, args.dim};
}

inline Operand first_read(const AddArgs& args, DType /*dtype*/) {
    return {reinterpret_cast<const std::byte*>(args.source), DType::Fp32, args.parts > 0 ? args.columns : 0};
}

}  // namespace rankcheck::kernels
