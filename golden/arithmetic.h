// The arithmetic that the code under test is allowed to use: the keys of [case.arithmetic].
#pragma once

#include <bit>
#include <cmath>
#include <optional>

#include "core/expectation.h"

namespace rankcheck::golden {

constexpr double kFp32Roundoff = 0x1p-24;
constexpr double kFp32Smallest = 0x1p-149;

// One way in which a kernel may make the roundings of `scaled_q` and `scores`. They depend only on the inputs, so the
// golden can make them too, and need not allow for them.
struct Replay {
    enum class Scale { Exact, Rounded, RoundedDivisor };  // in the case's type

    Scale scale = Scale::Exact;
    bool scales_q = false;          // q is scaled first, and rounded
    bool q_in_base_2 = false;       // q is scaled by log2(e) as well, before it is rounded
    bool rounds_product = false;    // q . k is stored before it is scaled
    bool rounds_scaled = false;     // and after scaling, and after each step of a soft cap
    bool rounds_masked = false;     // and after the mask is added
    bool scores_in_base_2 = false;  // the scale holds log2(e)

    bool operator==(const Replay&) const = default;
};

struct Arithmetic {
    DType accumulator = DType::Fp32;      // the type that sums are kept in
    int64_t accumulate_every = 16;        // attention: keys added between roundings of a narrow accumulator
    DType scores = DType::Fp32;           // attention: the type that scores are stored in
    std::optional<DType> probabilities;   // attention: the type they are rounded to, if not the case's
    bool scaled_q = false;                // attention: q is scaled, then rounded to the case's type
    bool fast_tanh = false;               // attention: the soft cap uses tanh.approx
    bool reciprocal = false;              // quantizers multiply by a reciprocal instead of dividing
    bool truncated_output = false;        // the output is rounded toward zero
    bool flush_subnormals = false;        // attention: subnormal inputs, intermediates and outputs may become zero
    std::optional<DType> partials;        // attention: the type of partial outputs, before they are merged
    std::optional<DType> products;        // attention: the type that each product is rounded to
    bool tf32 = false;                    // attention: the operands of both matrix products are cut to TF32
    bool fast_exp = false;                // attention: exp2 is a cubic
    bool fp8_sums = false;                // attention: both matrix products add with 13 fraction bits
    bool rounded_cache = false;           // paged attention: each code times its scale is rounded to the case's type
    std::optional<DType> head_gradients;  // the type of each query head's dk and dv, before a group's are added
    std::optional<DType> gradient_sums;   // the type that a gradient's running sum is kept in

    std::optional<Replay> replay;  // no key sets it

    bool rounds_scores() const { return scaled_q || scores != DType::Fp32; }
};

// The relative error of `count` roundings in a row. Unlike n u / (1 - n u), it holds for any count.
inline double compound(int64_t count, double roundoff) {
    return std::expm1(static_cast<double>(count) * roundoff);
}

// The most that rounding to a float type moves a value of at most this size.
inline double half_step_at(DType type, double size) {
    const double power = std::bit_cast<double>(std::bit_cast<uint64_t>(size) & std::bit_cast<uint64_t>(HUGE_VAL));
    return size == 0 ? 0 : std::max(power * unit_roundoff(type), smallest_subnormal(type) / 2);
}

// What a tensor core is expected to lose of a sum, as a fraction of the largest partial sum. It cuts each
// addend at 2^-24 of the sum, and the sum at 2^-23 once in eight addends. Equal addends may all lose the most, and
// others lose half of it on average.
inline double truncation_loss(double addends, double equal_addends, double roundoff) {
    return (1.25 * equal_addends + 0.625 * (addends - equal_addends) + 32) * roundoff;
}

// Widens an expectation for an output that is truncated: the judge takes out half a step, and this adds the rest.
void allow_truncation(Expectation& expectation);

// Widens an expectation so that it also holds every result that is right by `other`.
void allow_also(Expectation& expectation, const Expectation& other);

}  // namespace rankcheck::golden
