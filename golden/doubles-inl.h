// Vectors of fp64, for one vector target.
#if defined(RANKCHECK_DOUBLES_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef RANKCHECK_DOUBLES_INL
#undef RANKCHECK_DOUBLES_INL
#else
#define RANKCHECK_DOUBLES_INL
#endif

#include <hwy/highway.h>

#include <cmath>
#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace rankcheck::golden::HWY_NAMESPACE::doubles {

namespace hn = hwy::HWY_NAMESPACE;

using Doubles = hn::CappedTag<double, 8>;
using Vector = hn::Vec<Doubles>;
constexpr int64_t kLanes = hn::MaxLanes(Doubles());

inline void widen(const float* from, int64_t count, double* to) {
    const hn::Rebind<float, Doubles> floats;
    for (int64_t i = 0; i < count; i += kLanes) {
        hn::Store(hn::PromoteTo(Doubles(), hn::LoadU(floats, from + i)), Doubles(), to + i);
    }
}

// exp(x) for x <= 0, within two units in the last place. It is 0 below -700, and -0 for -infinity.
HWY_INLINE Vector exp_of(Vector x) {
    const Doubles d;
    const hn::RebindToSigned<Doubles> integers;
    constexpr double kRounder = 0x1.8p52;
    constexpr double kLn2High = 0x1.62e42fee00000p-1;
    constexpr double kLn2Low = 0x1.a39ef35793c76p-33;
    const Vector bounded = hn::Max(x, hn::Set(d, -701.0));
    const Vector shifted = hn::MulAdd(bounded, hn::Set(d, std::numbers::log2e), hn::Set(d, kRounder));
    const Vector n = shifted - hn::Set(d, kRounder);
    const Vector r = hn::NegMulAdd(n, hn::Set(d, kLn2Low), hn::NegMulAdd(n, hn::Set(d, kLn2High), bounded));
    double coefficient = 1.0 / 479001600;  // 1 / 12!
    Vector series = hn::Set(d, coefficient);
#pragma GCC unroll 12
    for (int power = 12; power > 0; --power) {
        series = hn::MulAdd(series, r, hn::Set(d, power <= 2 ? 1.0 : coefficient *= power));
    }
    const Vector result =
        hn::BitCast(d, hn::BitCast(integers, series) + hn::ShiftLeft<52>(hn::BitCast(integers, shifted)));
    return hn::IfThenElse(x < hn::Set(d, -700.0), hn::IfThenElseZero(x == hn::Set(d, -HUGE_VAL), hn::Set(d, -0.0)),
                          result);
}

}  // namespace rankcheck::golden::HWY_NAMESPACE::doubles
HWY_AFTER_NAMESPACE();

#endif
