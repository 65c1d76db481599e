// Block quantization, and the sum of what several ranks quantized.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/scale_rule.h"
#include "kernels/operand.h"
#include "kernels/portable.h"

namespace rankcheck::kernels {

// Rows of `hidden` values, cut into groups with one scale each; a row's last group may be short. Groups are
// numbered in row order. Each one's codes start on a byte, and fill the low bits of a byte first.
struct GroupLayout {
    int64_t hidden = 1;
    int64_t group = 1;  // at most hidden
    int bits = 8;       // of a code

    RANKCHECK_PORTABLE int64_t per_row() const { return (hidden + group - 1) / group; }
    RANKCHECK_PORTABLE int64_t bytes_for(int64_t codes) const { return (codes * bits + 7) / 8; }
    RANKCHECK_PORTABLE int64_t first_element(int64_t index) const {
        return index / per_row() * hidden + index % per_row() * group;
    }
    RANKCHECK_PORTABLE int64_t length(int64_t index) const {
        const int64_t rest = hidden - index % per_row() * group;
        return rest < group ? rest : group;
    }
    RANKCHECK_PORTABLE int64_t first_byte(int64_t index) const {
        const int64_t row_bytes = hidden / group * bytes_for(group) + bytes_for(hidden % group);
        return index / per_row() * row_bytes + index % per_row() * bytes_for(group);
    }
};

// Consecutive groups. Every pointer in the arguments below is to the data of the first one.
struct Groups {
    GroupLayout layout;
    DType format = DType::Int8;
    DType scale_type = DType::Fp32;
    int64_t first = 0;
    int64_t count = 0;
    ScaleRule rule;

    RANKCHECK_PORTABLE int64_t element_offset(int64_t i) const {
        return layout.first_element(first + i) - layout.first_element(first);
    }
    RANKCHECK_PORTABLE int64_t byte_offset(int64_t i) const {
        return layout.first_byte(first + i) - layout.first_byte(first);
    }
    RANKCHECK_PORTABLE int64_t length(int64_t i) const { return layout.length(first + i); }
    RANKCHECK_PORTABLE int64_t elements() const { return element_offset(count); }
    RANKCHECK_PORTABLE int64_t code_bytes() const { return byte_offset(count); }
    int64_t bytes_per_scale() const { return rule.scope == ScaleRule::Scope::Group ? size_of(scale_type) : 0; }
    int64_t scale_bytes() const { return count * bytes_per_scale(); }

    // The scale of a whole tensor travels as that tensor's largest magnitude, from which both ends derive it.
    bool needs_amax() const { return rule.scope != ScaleRule::Scope::Group || scale_type == DType::Fp8E4M3; }

    // Some of these, counted from the first.
    Groups part(int64_t begin, int64_t end) const {
        return {layout, format, scale_type, first + begin, end - begin, rule};
    }
};

// The largest magnitude, or 0 of no values. It ignores NaN.
struct AmaxArgs {
    DType dtype = DType::Fp32;
    const std::byte* x = nullptr;
    int64_t count = 0;
    float* amax = nullptr;  // must be poisoned, as a new buffer is
};

struct QuantizeArgs {
    Groups groups;
    DType dtype = DType::Fp32;  // of x
    const std::byte* x = nullptr;
    std::byte* codes = nullptr;
    std::byte* scales = nullptr;
    const float* amax = nullptr;  // if the groups need it
};

// out = code * scale of part 0, + that of part 1, ..., + addend, all times `gain`. Each product and each sum is
// rounded to fp32.
// One part alone is decoded, and an addend alone is converted.
struct SumArgs {
    Groups groups;
    int parts = 0;  // stored one after another
    const std::byte* codes = nullptr;
    const std::byte* scales = nullptr;
    DType addend_dtype = DType::Fp32;
    const std::byte* addend = nullptr;  // optional
    DType dtype = DType::Fp32;          // of out
    std::byte* out = nullptr;
    const float* amax = nullptr;  // if the groups need it: of each part, or one that all ranks share
    float gain = 1;

    RANKCHECK_PORTABLE const float* amax_of(int part) const {
        return amax == nullptr || groups.rule.scope == ScaleRule::Scope::Ranks ? amax : amax + part;
    }
};

inline Operand first_read(const AmaxArgs& args, DType /*dtype*/) {
    return {args.x, args.dtype, args.count};
}

inline Operand first_read(const QuantizeArgs& args, DType /*dtype*/) {
    return {args.x, args.dtype, args.groups.elements()};
}

inline Operand first_read(const SumArgs& args, DType /*dtype*/) {
    return args.addend != nullptr ? Operand{args.addend, args.addend_dtype, args.groups.elements()}
                                  : Operand{args.codes, DType::Uint8, args.groups.code_bytes()};
}

}  // namespace rankcheck::kernels
