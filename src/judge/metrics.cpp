#include "judge/metrics.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/convert.h"
#include "core/parallel.h"

namespace rankcheck {

void MetricSums::add_plainly(std::span<const double> actual, std::span<const double> reference,
                             std::span<const double> exact) {
    MetricSums sums = *this;  // a local cannot alias the values, and so stays in registers
    for (size_t i = 0; i < actual.size(); ++i) {
        const double a = actual[i];
        if (std::isinf(a) && a == reference[i]) {
            ++sums.matching_infinities_;
            continue;
        }
        const double error = std::abs(a - reference[i]);
        sums.errors_ += error;
        sums.error_squares_ += error * error;
        sums.largest_error_ = std::max(sums.largest_error_, error);
        sums.magnitudes_ += std::abs(reference[i]);
        sums.dot_ += a * reference[i];
        sums.actual_squares_ += a * a;
        sums.reference_squares_ += reference[i] * reference[i];
        sums.loss_squares_ += (a - exact[i]) * (a - exact[i]);
        sums.exact_squares_ += exact[i] * exact[i];
    }
    sums.count_ += std::ssize(actual);
    *this = sums;
}

void MetricSums::merge(const MetricSums& other) {
    count_ += other.count_;
    matching_infinities_ += other.matching_infinities_;
    errors_ += other.errors_;
    largest_error_ = std::max(largest_error_, other.largest_error_);
    error_squares_ += other.error_squares_;
    magnitudes_ += other.magnitudes_;
    dot_ += other.dot_;
    actual_squares_ += other.actual_squares_;
    reference_squares_ += other.reference_squares_;
    loss_squares_ += other.loss_squares_;
    exact_squares_ += other.exact_squares_;
}

Metrics MetricSums::metrics() const {
    if (count_ == 0) return {};
    const auto count = static_cast<double>(count_);
    const double largest = std::isnan(errors_) ? errors_ : largest_error_;
    const double norms = std::sqrt(actual_squares_) * std::sqrt(reference_squares_);
    return {.mae = errors_ / count,
            .max_ae = largest,
            .mse = error_squares_ / count,
            .rmse = std::sqrt(error_squares_ / count),
            .cos_sim = largest == 0 ? 1
                       : norms == 0 ? 0
                                    : std::clamp(dot_ / norms, -1.0, 1.0),
            .rel_mae = errors_ == 0 ? 0 : errors_ / magnitudes_,
            .least_norm = std::sqrt(std::min(actual_squares_, reference_squares_)),
            .rel_l2 = loss_squares_ == 0 ? 0 : std::sqrt(loss_squares_ / exact_squares_)};
}

MetricSums metric_sums(const Expectation& expectation, std::span<const double> actual) {
    const std::vector<Stretch> stretches = expectation.stretches(std::ssize(actual));
    std::vector<MetricSums> parts(stretches.size());
    parallel_for(std::ssize(stretches), [&](int64_t index) {
        const Stretch& each = stretches[index];
        if (each.golden < 0) {
            // Without a golden, a value counts only if it is not finite.
            const auto values = actual.subspan(each.at, each.length);
            const auto odd = std::find_if(values.begin(), values.end(), [](double x) { return !std::isfinite(x); });
            constexpr std::array kZero = {0.0};
            if (odd != values.end()) parts[index].add({&*odd, 1}, kZero, kZero);
            return;
        }
        std::vector<double> rounded(each.length);
        round_array(expectation.dtype, std::span(expectation.reference()).subspan(each.golden, each.length), rounded);
        parts[index].add(actual.subspan(each.at, each.length), rounded,
                         std::span(expectation.exact).subspan(each.golden, each.length));
    });
    // In order, so that the sums do not depend on the number of threads.
    MetricSums sums;
    for (const MetricSums& part : parts) sums.merge(part);
    return sums;
}

double relative_l2(std::span<const double> values, std::span<const double> exact) {
    double errors = 0;
    double squares = 0;
    for (size_t i = 0; i < exact.size(); ++i) {
        if (std::isinf(exact[i]) && values[i] == exact[i]) continue;
        errors += (values[i] - exact[i]) * (values[i] - exact[i]);
        squares += exact[i] * exact[i];
    }
    return errors == 0 ? 0 : std::sqrt(errors / squares);
}

}  // namespace rankcheck
