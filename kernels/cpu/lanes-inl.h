// Vectors of fp32, and small floating-point formats in their lanes. Read once for each vector target.
#if defined(RANKCHECK_KERNELS_CPU_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RANKCHECK_KERNELS_CPU_LANES_INL_H
#undef RANKCHECK_KERNELS_CPU_LANES_INL_H
#else
#define RANKCHECK_KERNELS_CPU_LANES_INL_H
#endif

#include <hwy/highway.h>

#include <cmath>
#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace rankcheck::kernels::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
constexpr hn::ScalableTag<int32_t> kInts;
constexpr int64_t kLanes = hn::MaxLanes(kFloats);
using Floats = hn::Vec<hn::ScalableTag<float>>;
using Ints = hn::Vec<hn::ScalableTag<int32_t>>;

HWY_INLINE Floats floats(float value) {
    return hn::Set(kFloats, value);
}

HWY_INLINE Ints ints(int32_t value) {
    return hn::Set(kInts, value);
}

HWY_INLINE Floats load_floats(const float* from) {
    return hn::LoadU(kFloats, from);
}

HWY_INLINE void store_floats(Floats values, float* to) {
    hn::StoreU(values, kFloats, to);
}

// Gives each NaN the form in which it is stored: it keeps its sign, and all its other bits are set.
HWY_INLINE Floats with_full_nan(Floats value) {
    return hn::Or(value, hn::IfThenElseZero(hn::IsNaN(value), hn::BitCast(kFloats, ints(0x7FFFFFFF))));
}

// Word has 8 or 16 bits, and each word is widened to a whole lane.
template <class Word>
HWY_INLINE Ints load_words(const Word* from) {
    return hn::PromoteTo(kInts, hn::LoadU(hn::Rebind<Word, decltype(kInts)>(), from));
}

template <class Word>
HWY_INLINE void store_words(Ints words, Word* to) {
    const hn::Rebind<Word, decltype(kInts)> tag;
    hn::StoreU(hn::DemoteTo(tag, words), tag, to);
}

// Calls step(in, out) on each vector of two arrays. The last works on copies, so that nothing past them is touched.
template <class In, class Out, class Step>
HWY_INLINE void each_vector(const In* in, Out* out, int64_t count, const Step& step) {
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes) step(in + i, out + i);
    const int64_t rest = count % kLanes;
    if (rest <= 0) return;
    In last_in[kLanes] = {};
    Out last_out[kLanes] = {};
    std::memcpy(last_in, in + i, rest * sizeof(In));
    std::memcpy(last_out, out + i, rest * sizeof(Out));
    step(last_in, last_out);
    std::memcpy(out + i, last_out, rest * sizeof(Out));
}

// A sign, an exponent and a mantissa, with a smaller range than fp32's.
template <int kBits, int kMantissa, int kBias, int kLargestCode, bool kHasInfinity>
struct Minifloat {
    static constexpr int kMagnitude = (1 << (kBits - 1)) - 1;
    static constexpr int kDropped = 23 - kMantissa;
    static constexpr int kRebias = (127 - kBias) << 23;
    static constexpr float kStep = 1.0F / (1 << (kBias + kMantissa - 1));  // between subnormals

    static HWY_INLINE Floats decode(Ints code) {
        const Ints size = hn::And(code, ints(kMagnitude));
        const Ints small = hn::BitCast(kInts, hn::Mul(hn::ConvertTo(kFloats, size), floats(kStep)));
        Ints bits = hn::Add(hn::ShiftLeft<kDropped>(size), ints(kRebias));
        bits = hn::IfThenElse(hn::Lt(size, ints(1 << kMantissa)), small, bits);
        bits = hn::IfThenElse(hn::Gt(size, ints(kLargestCode)), ints(0x7FC00000), bits);
        if (kHasInfinity) bits = hn::IfThenElse(hn::Eq(size, ints(kLargestCode + 1)), ints(0x7F800000), bits);
        return hn::BitCast(kFloats, hn::Or(bits, hn::ShiftLeft<32 - kBits>(hn::Xor(code, size))));
    }

    // Rounds to nearest, ties to even. A value that is too large gets the code after the largest.
    static HWY_INLINE Ints encode(Floats value) {
        const Ints size = hn::BitCast(kInts, hn::Abs(value));
        const Ints odd = hn::And(hn::ShiftRight<kDropped>(size), ints(1));
        const Ints rounded = hn::Add(hn::Add(size, ints((1 << (kDropped - 1)) - 1 - kRebias)), odd);
        // Near this value, floats are as far apart as the format's subnormals, so adding it rounds to a subnormal.
        const Floats anchor = floats(kStep * 0x1p23F);
        const Ints small = hn::Sub(hn::BitCast(kInts, hn::Add(hn::Abs(value), anchor)), hn::BitCast(kInts, anchor));
        Ints code = hn::Min(hn::ShiftRight<kDropped>(rounded), ints(kLargestCode + 1));
        code = hn::IfThenElse(hn::Lt(size, ints(kRebias + (1 << 23))), small, code);
        code = hn::IfThenElse(hn::Gt(size, ints(0x7F800000)), ints(kMagnitude), code);
        return hn::Or(code, hn::And(hn::ShiftRight<32 - kBits>(hn::BitCast(kInts, value)), ints(kMagnitude + 1)));
    }

    static HWY_INLINE Ints encode_within(Floats value, float limit) {
        const auto over = hn::Gt(hn::Abs(value), floats(limit));
        return encode(hn::IfThenElse(over, hn::CopySignToAbs(floats(limit), value), value));
    }
};

using Half = Minifloat<16, 10, 15, 0x7BFF, true>;
using E4M3 = Minifloat<8, 3, 7, 0x7E, false>;
using E5M2 = Minifloat<8, 2, 15, 0x7B, true>;
using E2M3 = Minifloat<6, 3, 1, 0x1F, false>;
using E3M2 = Minifloat<6, 2, 3, 0x1F, false>;
using E2M1 = Minifloat<4, 1, 1, 0x7, false>;

}  // namespace rankcheck::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
