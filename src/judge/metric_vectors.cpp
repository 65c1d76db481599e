// MetricSums::add, a vector at a time.
#include <array>
#include <cmath>

#include "judge/metrics.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "judge/metric_vectors.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rankcheck::HWY_NAMESPACE {

// In the order of MetricSums's members. `count` is a multiple of 8.
std::array<double, 9> sum_metric_vectors(const double* actual, const double* reference, const double* exact,
                                         size_t count) {
    namespace hn = hwy::HWY_NAMESPACE;
    const hn::CappedTag<double, 8> tag;
    auto errors = hn::Zero(tag), largest = errors, error_squares = errors, magnitudes = errors, dot = errors,
         actual_squares = errors, reference_squares = errors, loss_squares = errors, exact_squares = errors;
    const bool lossless = exact == reference;
    for (size_t i = 0; i < count; i += hn::Lanes(tag)) {
        const auto a = hn::LoadU(tag, actual + i);
        const auto r = hn::LoadU(tag, reference + i);
        const auto error = hn::Abs(hn::Sub(a, r));
        errors = hn::Add(errors, error);
        largest = hn::Max(largest, error);
        error_squares = hn::MulAdd(error, error, error_squares);
        magnitudes = hn::Add(magnitudes, hn::Abs(r));
        dot = hn::MulAdd(a, r, dot);
        actual_squares = hn::MulAdd(a, a, actual_squares);
        reference_squares = hn::MulAdd(r, r, reference_squares);
        if (lossless) continue;
        const auto e = hn::LoadU(tag, exact + i);
        loss_squares = hn::MulAdd(hn::Sub(a, e), hn::Sub(a, e), loss_squares);
        exact_squares = hn::MulAdd(e, e, exact_squares);
    }
    return {hn::GetLane(hn::SumOfLanes(tag, errors)),
            hn::GetLane(hn::MaxOfLanes(tag, largest)),
            hn::GetLane(hn::SumOfLanes(tag, error_squares)),
            hn::GetLane(hn::SumOfLanes(tag, magnitudes)),
            hn::GetLane(hn::SumOfLanes(tag, dot)),
            hn::GetLane(hn::SumOfLanes(tag, actual_squares)),
            hn::GetLane(hn::SumOfLanes(tag, reference_squares)),
            hn::GetLane(hn::SumOfLanes(tag, lossless ? error_squares : loss_squares)),
            hn::GetLane(hn::SumOfLanes(tag, lossless ? reference_squares : exact_squares))};
}

}  // namespace rankcheck::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankcheck {

HWY_EXPORT(sum_metric_vectors);

void MetricSums::add(std::span<const double> actual, std::span<const double> reference, std::span<const double> exact) {
    size_t done = actual.size() / 8 * 8;
    const auto sums = HWY_DYNAMIC_DISPATCH(sum_metric_vectors)(actual.data(), reference.data(), exact.data(), done);
    // Infinities and NaN have rules of their own, and any of them leaves the sum of errors not finite.
    if (std::isfinite(sums[0])) {
        MetricSums part;
        part.count_ = static_cast<int64_t>(done);
        part.errors_ = sums[0];
        part.largest_error_ = sums[1];
        part.error_squares_ = sums[2];
        part.magnitudes_ = sums[3];
        part.dot_ = sums[4];
        part.actual_squares_ = sums[5];
        part.reference_squares_ = sums[6];
        part.loss_squares_ = sums[7];
        part.exact_squares_ = sums[8];
        merge(part);
    } else {
        done = 0;
    }
    add_plainly(actual.subspan(done), reference.subspan(done), exact.subspan(done));
}

}  // namespace rankcheck
#endif
