// From a group's largest value to its scale, and from a value to its code, for the kernels of every backend.
// Each operation is rounded to fp32 as written.
#pragma once

#include <cfloat>
#include <cmath>
#include <cstring>

#include "kernels/quantize.h"

namespace rankcheck::kernels {

template <class To, class From>
RANKCHECK_PORTABLE To same_bits(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

// A sign, an exponent and a mantissa, with a smaller range than fp32's. The caller deals with NaN and infinity.
template <int kBits, int kMantissa, int kBias>
struct SmallFloat {
    static constexpr uint32_t kSign = 1U << (kBits - 1);
    static constexpr int kDropped = 23 - kMantissa;
    static constexpr uint32_t kRebias = (127U - kBias) << 23;
    static constexpr float kStep = 1.0F / (1 << (kBias + kMantissa - 1));  // between subnormals

    // Rounds to nearest, ties to even.
    RANKCHECK_PORTABLE static uint32_t encode(float x) {
        const auto size = same_bits<uint32_t>(fabsf(x));
        const uint32_t code = size < kRebias + (1U << 23)
                                  ? static_cast<uint32_t>(rintf(fabsf(x) * (1 / kStep)))
                                  : (size - kRebias + (1U << (kDropped - 1)) - 1 + (size >> kDropped & 1)) >> kDropped;
        return code | (same_bits<uint32_t>(x) >> 31) * kSign;
    }

    RANKCHECK_PORTABLE static float decode(uint32_t code) {
        const uint32_t size = code & (kSign - 1);
        const float value = size < (1U << kMantissa) ? static_cast<float>(size) * kStep
                                                     : same_bits<float>((size << kDropped) + kRebias);
        return (code & kSign) != 0 ? -value : value;
    }
};

using Fp16Scale = SmallFloat<16, 10, 15>;
using E4M3Scale = SmallFloat<8, 3, 7>;
constexpr float kLargestE4M3 = 448;

// The bits of a scale that is not e8m0.
RANKCHECK_PORTABLE inline uint32_t encode_scale(DType type, float scale) {
    const auto bits = same_bits<uint32_t>(scale);
    if (type == DType::Fp32) return bits;
    if (type == DType::Bf16) return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
    if (type == DType::Fp8E4M3) return E4M3Scale::encode(fminf(scale, kLargestE4M3));
    return fabsf(scale) < 65520 ? Fp16Scale::encode(scale) : 0x7C00 | (bits >> 16 & 0x8000);
}

RANKCHECK_PORTABLE inline float decode_scale(DType type, uint32_t bits) {
    if (type == DType::Fp32) return same_bits<float>(bits);
    if (type == DType::Bf16) return same_bits<float>(bits << 16);
    // Code 0 of e8m0 is 2^-127, a subnormal: shifting it into the exponent would give zero.
    if (type == DType::Fp8E8M0) {
        return same_bits<float>(bits == 0 ? 0x00400000 : bits == 0xFF ? 0x7FC00000 : bits << 23);
    }
    if (type == DType::Fp8E4M3) return (bits & 0x7F) == 0x7F ? NAN : E4M3Scale::decode(bits);
    return (bits & 0x7C00) == 0x7C00 ? same_bits<float>((bits & 0x8000) << 16 | 0x7F800000 | (bits & 0x3FF) << 13)
                                     : Fp16Scale::decode(bits);
}

// What the kernels need of a code's format.
struct CodeRange {
    float least;
    float most;
    int mantissa_bits;
};

inline CodeRange range_of(const Groups& groups) {
    const auto most = static_cast<float>(info(groups.format).max);
    const bool full = is_integer(groups.format) && std::abs(groups.rule.divisor) > most;
    return {full ? -most - 1 : -most, most, info(groups.format).mantissa_bits};
}

class Scaling {
  public:
    struct Factors {
        uint32_t bits;  // of the scale that is stored
        float factor;   // a value is divided by this, or multiplied
    };

    explicit Scaling(const Groups& groups)
        : rule_(groups.rule),
          type_(groups.scale_type),
          bytes_(static_cast<int>(groups.bytes_per_scale())),
          range_(range_of(groups)),
          divisor_(rule_.divisor != 0 ? rule_.divisor : range_.most) {}

    RANKCHECK_PORTABLE const CodeRange& range() const { return range_; }
    RANKCHECK_PORTABLE bool divides() const { return rule_.order == ScaleRule::Order::Divide; }
    RANKCHECK_PORTABLE bool takes_sign() const { return divisor_ < 0; }

    // `extreme` is the group's largest magnitude, or that value itself if takes_sign(). `amax` is the tensor's.
    RANKCHECK_PORTABLE Factors factors(float extreme, float amax) const {
        if (type_ == DType::Fp8E8M0) return power_of_two(extreme);
        if (type_ == DType::Fp8E4M3) return under_tensor_scale(extreme, amax);
        if (rule_.scope != ScaleRule::Scope::Group) extreme = amax;
        if (fabsf(extreme) < rule_.least_amax) extreme = rule_.least_amax;
        if (rule_.order == ScaleRule::Order::Multiplier) {
            const float gain = extreme != 0 ? finite(divisor_ / extreme) : 1;
            return {encode_scale(type_, 1 / gain), gain};
        }
        const float scale = extreme / divisor_;
        const uint32_t bits = encode_scale(type_, scale);
        if (!divides()) return {bits, scale != 0 ? finite(1 / scale) : 0};
        const float stored = decode_scale(type_, bits);
        return fabsf(stored) > 0 ? Factors{bits, stored} : Factors{encode_scale(type_, 1), 1};
    }

    // Ready to be encoded, if that rounds to nearest even.
    RANKCHECK_PORTABLE float quotient(float x, float factor) const {
        float value = divides() ? x / factor : product(x, factor);
        if (rule_.ties == ScaleRule::Ties::Away) value = roundf(value);
        if (rule_.ties == ScaleRule::Ties::Up) value = floorf(value + (range_.most + 1.5F)) - (range_.most + 1);
        return fminf(fmaxf(value, range_.least), range_.most);
    }

    RANKCHECK_PORTABLE void write(std::byte* scales, int64_t index, uint32_t bits) const {
        if (bytes_ == 4) reinterpret_cast<uint32_t*>(scales)[index] = bits;
        if (bytes_ == 2) reinterpret_cast<uint16_t*>(scales)[index] = static_cast<uint16_t>(bits);
        if (bytes_ == 1) scales[index] = static_cast<std::byte>(bits);
    }

    // A value is its code times its group's scale, which is exact under a tensor's scale, and then times that.
    RANKCHECK_PORTABLE float group_scale(const std::byte* scales, int64_t index, float amax) const {
        return decode_scale(type_, bytes_ == 4   ? reinterpret_cast<const uint32_t*>(scales)[index]
                                   : bytes_ == 2 ? reinterpret_cast<const uint16_t*>(scales)[index]
                                   : bytes_ == 1 ? static_cast<uint32_t>(scales[index])
                                                 : factors(0, amax).bits);
    }

    RANKCHECK_PORTABLE float tensor_scale(float amax) const {
        if (type_ != DType::Fp8E4M3) return 1;
        if (rule_.order == ScaleRule::Order::Multiplier) return 1 / tensor_gain(amax);
        const float scale = amax / (kLargestE4M3 * divisor_);
        return scale > 0 ? scale : 1;
    }

  private:
    RANKCHECK_PORTABLE static float finite(float x) { return fminf(fmaxf(x, -FLT_MAX), FLT_MAX); }

    // nvcc must not fuse it with a sum that follows.
    RANKCHECK_PORTABLE static float product(float a, float b) {
#ifdef __CUDA_ARCH__
        return __fmul_rn(a, b);
#else
        return a * b;
#endif
    }

    RANKCHECK_PORTABLE float tensor_gain(float amax) const {
        return amax > 0 ? finite(kLargestE4M3 * divisor_ / amax) : 1;
    }

    // What is added to the bits of amax carries into its exponent where the rule doubles the scale.
    RANKCHECK_PORTABLE Factors power_of_two(float amax) const {
        constexpr uint32_t kFraction = (1U << 23) - 1;
        const auto most = same_bits<uint32_t>(range_.most);
        const uint32_t carry = rule_.rounding == ScaleRule::Rounding::Ceil    ? kFraction
                               : rule_.rounding == ScaleRule::Rounding::Rceil ? kFraction - (most & kFraction)
                               : rule_.rounding == ScaleRule::Rounding::Even  ? 1U << (22 - range_.mantissa_bits)
                                                                              : 0;
        const int code =
            static_cast<int>((same_bits<uint32_t>(amax) + carry) >> 23) - static_cast<int>(most >> 23) + 127;
        const auto bits = static_cast<uint32_t>(code < 0 ? 0 : code);
        return {bits, decode_scale(DType::Fp8E8M0, bits)};
    }

    RANKCHECK_PORTABLE Factors under_tensor_scale(float extreme, float amax) const {
        const float outer = tensor_scale(amax);
        const bool multiplies = rule_.order == ScaleRule::Order::Multiplier;
        const uint32_t bits = encode_scale(type_, multiplies ? extreme * (tensor_gain(amax) * (1 / divisor_))
                                                             : fmaxf(extreme / divisor_ / outer, 0x1p-6F));
        const float inner = decode_scale(type_, bits);
        return {bits, divides()    ? fmaxf(inner * outer, 0x1p-149F)
                      : multiplies ? finite(1 / (inner * outer))
                                   : finite(1 / outer / inner)};
    }

    ScaleRule rule_;
    DType type_;
    int bytes_;
    CodeRange range_;
    float divisor_;
};

}  // namespace rankcheck::kernels
