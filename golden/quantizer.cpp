#include "golden/quantizer.h"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>

#include "core/convert.h"
#include "golden/arithmetic.h"

namespace rankcheck::golden {
namespace {

constexpr int kLeastScaleExponent = -127;
constexpr int kMostScaleExponent = 127;

// Codes grow with the input, so each power of two that the scale may be is tried at both ends of the input.
Interval decoded_with_e8m0(const Quantizer& quantizer, const Enclosure& x, const Interval& scales) {
    Interval decoded;
    for (int exponent = std::ilogb(scales.low); exponent <= std::ilogb(scales.high); ++exponent) {
        const float scale = std::ldexp(1.0F, exponent);
        for (const double end : {x.low, x.high}) {
            decoded.include(quantizer.code_for(static_cast<float>(end) / scale) * scale);
        }
    }
    return decoded;
}

// The extreme codes come from the ends of the intervals of the input and the scale. The extreme products then come from
// the ends of the intervals of the code and the scale.
Interval decoded_with_fp32(const Quantizer& quantizer, const Enclosure& x, const Interval& scales) {
    Interval codes;
    for (const double end : {x.low, x.high}) {
        for (const double scale : {scales.low, scales.high}) {
            codes.include(quantizer.code_for(static_cast<float>(static_cast<float>(end) / scale)));
        }
    }
    Interval decoded;
    for (const double code : {codes.low, codes.high}) {
        for (const double scale : {scales.low, scales.high}) decoded.include(code * scale);
    }
    if (scales.low < FLT_MIN) return decoded;
    // The extremes above pair a code with a scale that cannot have produced it, which would double the interval's width
    // at each hop of a ring. Quantizing moves no value by more than half a step, and that limit keeps the growth
    // linear.
    const double half_step = is_integer(quantizer.format)
                                 ? scales.high / 2
                                 : std::max(x.magnitude() * unit_roundoff(quantizer.format),
                                            scales.high * smallest_subnormal(quantizer.format) / 2);
    const double reach = half_step + 16 * kFp32Roundoff * x.magnitude();
    return {std::max(decoded.low, x.low - reach), std::min(decoded.high, x.high + reach)};
}

Interval possible_scales(const Quantizer& quantizer, std::span<const Enclosure> group) {
    float least_amax = 0;
    float most_amax = 0;
    for (const Enclosure& x : group) {
        least_amax = std::max(least_amax, static_cast<float>(std::max(x.low, -x.high)));
        most_amax = std::max(most_amax, static_cast<float>(x.magnitude()));
    }
    return quantizer.scales_for(least_amax, most_amax);
}

bool doubles_scale(const Quantizer& quantizer, float amax) {
    const auto fraction_of = [](double x) { return std::ldexp(x, -std::ilogb(x)); };
    switch (quantizer.rule.rounding) {
        case ScaleRule::Rounding::Rceil: return fraction_of(amax) > fraction_of(info(quantizer.format).max);
        case ScaleRule::Rounding::Even: return fraction_of(amax) >= 2 - unit_roundoff(quantizer.format);
        case ScaleRule::Rounding::Ceil: return fraction_of(amax) > 1;
        default: return false;
    }
}

}  // namespace

bool Quantizer::is_basic() const {
    return (scale_type == DType::Fp32 || scale_type == DType::Fp8E8M0) && rule == ScaleRule{rule.rounding};
}

float Quantizer::scale_for(float amax) const {
    const double qmax = info(format).max;
    if (scale_type == DType::Fp32) {
        const float scale = amax / static_cast<float>(qmax);
        return scale == 0 ? 1 : scale;
    }
    const int exponent =
        amax == 0 ? kLeastScaleExponent : std::ilogb(amax) - std::ilogb(qmax) + (doubles_scale(*this, amax) ? 1 : 0);
    return std::ldexp(1.0F, std::clamp(exponent, kLeastScaleExponent, kMostScaleExponent));
}

Interval Quantizer::scales_for(float least_amax, float most_amax) const {
    // Code that takes the logarithm in fp32 does not see that amax is so little above the edge.
    if (rule.rounding == ScaleRule::Rounding::Rceil) least_amax *= 1 - 0x1p-17F;
    Interval scales{scale_for(least_amax), scale_for(most_amax)};
    if (scale_type == DType::Fp8E8M0) return scales;
    if (scales.low > scales.high || (least_amax == 0 && most_amax != 0)) scales.low = kFp32Smallest;
    // A reciprocal and a product are two more roundings, in the quotient and perhaps in the scale.
    const double slack = reciprocal ? 4 * kFp32Roundoff : 0;
    return {scales.low * (1 - slack), scales.high * (1 + slack)};
}

double Quantizer::code_for(float quotient) const {
    const double qmax = info(format).max;
    return round_to(format, std::clamp<double>(quotient, -qmax, qmax));
}

void Quantizer::through_wire(std::span<Enclosure> group, const Enclosure& tensor_amax) const {
    if (!is_basic()) return follow_rule(group, tensor_amax);
    float amax = 0;
    bool certain = !reciprocal;
    for (const Enclosure& x : group) {
        amax = std::max(amax, static_cast<float>(std::abs(x.value)));
        certain = certain && x.low == x.high;
    }
    const float scale = scale_for(amax);
    certain = certain && scales_for(amax, amax).low == scale;
    const Interval scales = certain ? Interval{} : possible_scales(*this, group);
    for (Enclosure& x : group) {
        const double value = code_for(static_cast<float>(x.value) / scale) * scale;
        Interval decoded;
        if (!certain) {
            decoded =
                scale_type == DType::Fp32 ? decoded_with_fp32(*this, x, scales) : decoded_with_e8m0(*this, x, scales);
        }
        decoded.include(value);
        x = {value, decoded.low, decoded.high};
    }
}

void Quantizer::round_trip(std::span<float> group, DType dtype) const {
    float amax = 0;
    for (const float x : group) amax = std::max(amax, std::abs(x));
    const float scale = scale_for(amax);
    const double qmax = info(format).max;
    std::array<double, 256> buffer;
    while (!group.empty()) {
        const std::span<double> values = std::span(buffer).first(std::min(group.size(), buffer.size()));
        for (size_t i = 0; i < values.size(); ++i) values[i] = std::clamp<double>(group[i] / scale, -qmax, qmax);
        round_array(format, values, values);
        for (double& value : values) value = static_cast<float>(value * scale);
        round_array(dtype, values, group);
        group = group.subspan(values.size());
    }
}

}  // namespace rankcheck::golden
