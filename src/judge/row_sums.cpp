#include "judge/row_sums.h"

#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "judge/row_sums.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rankcheck::HWY_NAMESPACE::rows {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::CappedTag<double, 8> kDoubles;
constexpr size_t kLanes = hn::MaxLanes(kDoubles);
using Vector = hn::Vec<hn::CappedTag<double, 8>>;

HWY_INLINE Vector of(double value) {
    return hn::Set(kDoubles, value);
}

HWY_INLINE Vector power_of(const Steps& steps, Vector value) {
    return hn::Max(hn::And(value, of(HUGE_VAL)), of(steps.least_power()));
}

// Steps::residual, for finite values.
HWY_INLINE Vector residual_of(const Steps& steps, Vector actual, Vector golden) {
    const Vector power = power_of(steps, actual);
    const auto inward = hn::Xor(golden, hn::And(actual, of(-0.0))) < hn::Abs(actual);
    const auto steps_down = hn::And(hn::And(hn::Abs(actual) == power, power > of(steps.least_power())), inward);
    const Vector half = power * hn::IfThenElse(steps_down, of(steps.roundoff() / 2), of(steps.roundoff()));
    return hn::Max(hn::Abs(actual - golden) - half, of(0));
}

// The output and its bound are finite, and the golden does not overflow.
bool is_ordinary(const Expectation& expectation, const Steps& steps, int64_t first, std::span<const double> actual) {
    if (actual.size() % kLanes != 0 || expectation.bit_exact) return false;
    const double* golden = &expectation.reference()[first];
    auto ordinary = hn::FirstN(kDoubles, kLanes);
    for (size_t i = 0; i < actual.size(); i += kLanes) {
        const Vector sizes =
            hn::Abs(hn::LoadU(kDoubles, &actual[i])) + hn::LoadU(kDoubles, &expectation.bound[first + i]);
        ordinary = hn::And(ordinary,
                           hn::And(sizes < of(1e100), hn::Abs(hn::LoadU(kDoubles, golden + i)) < of(steps.overflow())));
    }
    return hn::AllTrue(kDoubles, ordinary);
}

// z and its square then stay far below the plain loops' cap.
bool has_ordinary_noise(const Expectation& expectation, int64_t first, std::span<const double> actual) {
    const double* golden = &expectation.reference()[first];
    auto ordinary = hn::FirstN(kDoubles, kLanes);
    for (size_t i = 0; i < actual.size(); i += kLanes) {
        const Vector gap = hn::Abs(hn::LoadU(kDoubles, &actual[i]) - hn::LoadU(kDoubles, golden + i));
        ordinary = hn::And(ordinary, gap < of(1e9) * hn::LoadU(kDoubles, &expectation.noise[first + i]));
    }
    return hn::AllTrue(kDoubles, ordinary);
}

std::optional<RowSums> sum(const Expectation& expectation, const Steps& steps, int64_t first,
                           std::span<const double> actual, std::span<const double> rounded, std::span<double> squares) {
    if (!is_ordinary(expectation, steps, first, actual) || !has_ordinary_noise(expectation, first, actual)) return {};
    const double* goldens = &expectation.reference()[first];
    struct {
        Vector signed_sizes, squares, peak, noises, bounds, whole, share_of_noise;
    } sums{};
    for (size_t i = 0; i < actual.size(); i += kLanes) {
        const Vector value = hn::LoadU(kDoubles, &actual[i]);
        const Vector golden = hn::LoadU(kDoubles, goldens + i);
        const Vector drift = hn::LoadU(kDoubles, &expectation.drift[first + i]);
        const Vector noise = hn::LoadU(kDoubles, &expectation.noise[first + i]);
        const Vector nearest = hn::LoadU(kDoubles, &rounded[i]);
        const Vector size = hn::Max(residual_of(steps, value, golden) - drift, of(0)) / noise;
        sums.peak = hn::Max(sums.peak, size);
        sums.signed_sizes += hn::IfThenElse(hn::Xor(value > golden, golden > of(0)), hn::Neg(size), size);
        sums.squares += size * size;
        hn::StoreU(hn::LoadU(kDoubles, &squares[i]) + size * size, kDoubles, &squares[i]);
        sums.noises += noise;
        sums.bounds += hn::LoadU(kDoubles, &expectation.bound[first + i]);
        const Vector rounding = hn::Max(power_of(steps, nearest) * of(steps.roundoff() * std::numbers::inv_sqrt3),
                                        hn::Abs(nearest - golden));
        const Vector inverse = of(1) / (noise * noise + rounding * rounding);
        const Vector error = hn::Max(hn::Abs(value - golden) - drift, of(0));
        sums.whole += error * error * inverse;
        sums.share_of_noise += noise * noise * inverse;
    }
    const auto total = [](Vector lanes) HWY_ATTR { return hn::GetLane(hn::SumOfLanes(kDoubles, lanes)); };
    return RowSums{.signed_sizes = total(sums.signed_sizes),
                   .squares = total(sums.squares),
                   .peak = hn::GetLane(hn::MaxOfLanes(kDoubles, sums.peak)),
                   .noises = total(sums.noises),
                   .bounds = total(sums.bounds),
                   .whole = total(sums.whole),
                   .share_of_noise = total(sums.share_of_noise),
                   .count = static_cast<double>(actual.size())};
}

std::optional<double> bound_ratio(const Expectation& expectation, const Steps& steps, int64_t first,
                                  std::span<const double> actual) {
    if (!is_ordinary(expectation, steps, first, actual)) return {};
    const double* golden = &expectation.reference()[first];
    Vector largest = of(0);
    for (size_t i = 0; i < actual.size(); i += kLanes) {
        const Vector used = residual_of(steps, hn::LoadU(kDoubles, &actual[i]), hn::LoadU(kDoubles, golden + i));
        const Vector ratio = used / hn::LoadU(kDoubles, &expectation.bound[first + i]);
        largest = hn::Max(largest, hn::IfThenElseZero(used > of(0), ratio));
    }
    return hn::GetLane(hn::MaxOfLanes(kDoubles, largest));
}

}  // namespace rankcheck::HWY_NAMESPACE::rows

namespace rankcheck::HWY_NAMESPACE {

std::optional<RowSums> sum_row_vectors(const Expectation& expectation, const Steps& steps, int64_t first,
                                       std::span<const double> actual, std::span<const double> rounded,
                                       std::span<double> squares) {
    return rows::sum(expectation, steps, first, actual, rounded, squares);
}

std::optional<double> bound_ratio_vectors(const Expectation& expectation, const Steps& steps, int64_t first,
                                          std::span<const double> actual) {
    return rows::bound_ratio(expectation, steps, first, actual);
}

}  // namespace rankcheck::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankcheck {

HWY_EXPORT(sum_row_vectors);
HWY_EXPORT(bound_ratio_vectors);

std::optional<RowSums> sum_ordinary_row(const Expectation& expectation, const Steps& steps, int64_t first,
                                        std::span<const double> actual, std::span<const double> rounded,
                                        std::span<double> squares) {
    return HWY_DYNAMIC_DISPATCH(sum_row_vectors)(expectation, steps, first, actual, rounded, squares);
}

std::optional<double> ordinary_bound_ratio(const Expectation& expectation, const Steps& steps, int64_t first,
                                           std::span<const double> actual) {
    return HWY_DYNAMIC_DISPATCH(bound_ratio_vectors)(expectation, steps, first, actual);
}

}  // namespace rankcheck
#endif
