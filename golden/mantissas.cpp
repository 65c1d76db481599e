#include "golden/mantissas.h"

#include <algorithm>
#include <array>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "golden/mantissas.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rankcheck::golden::HWY_NAMESPACE {

// The factors are 2^(i/8). One that lies between two of them gives no step larger than the next one does.
double share_of_mantissas(std::span<const float> weights, float heavy) {
    namespace hn = hwy::HWY_NAMESPACE;
    constexpr std::array kFactors = {1.0F,       1.0905077F, 1.1892071F, 1.2968396F,
                                     1.4142136F, 1.5422108F, 1.6817928F, 1.8340081F};
    const hn::CappedTag<float, 16> d;
    const auto exponent = hn::Set(d, HUGE_VALF);
    auto squares = hn::Zero(d);
    hn::Vec<decltype(d)> steps[kFactors.size()];
    std::fill_n(steps, kFactors.size(), hn::Zero(d));
    HWY_ALIGN float tail[16] = {};
    const size_t whole = weights.size() / hn::Lanes(d) * hn::Lanes(d);
    std::ranges::copy(weights.subspan(whole), tail);
    for (size_t j = 0; j <= whole; j += hn::Lanes(d)) {
        const auto weight = hn::LoadU(d, j < whole ? &weights[j] : tail);
        // The square of a smaller weight would be subnormal, which is slow.
        const auto p = hn::IfThenElseZero(
            hn::And(hn::Lt(weight, hn::Set(d, heavy)), hn::Gt(weight, hn::Set(d, 0x1p-45F))), weight);
        squares = hn::MulAdd(p, p, squares);
#pragma GCC unroll 8
        for (size_t i = 0; i < kFactors.size(); ++i) {
            const auto power = hn::And(p * hn::Set(d, kFactors[i]), exponent);
            steps[i] = hn::MulAdd(power, power, steps[i]);
        }
    }
    double most = 0;
    for (size_t i = 0; i < kFactors.size(); ++i) {
        const double gain = kFactors[1] / kFactors[i];
        most = std::max(most, gain * gain * hn::GetLane(hn::SumOfLanes(d, steps[i])));
    }
    const double all = hn::GetLane(hn::SumOfLanes(d, squares));
    return most < all ? most / all : 1;
}

}  // namespace rankcheck::golden::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankcheck::golden {

HWY_EXPORT(share_of_mantissas);

double mantissa_share(std::span<const float> weights, double sum) {
    return HWY_DYNAMIC_DISPATCH(share_of_mantissas)(weights, static_cast<float>(kHeavyProbability * sum));
}

}  // namespace rankcheck::golden
#endif
