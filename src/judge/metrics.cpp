#include "judge/metrics.h"

#include <algorithm>
#include <cmath>

namespace rankcheck {

Metrics measure(const Expectation& expectation, std::span<const double> actual) {
    Metrics metrics;
    if (actual.empty()) return metrics;
    double dot = 0;
    double magnitudes = 0;
    double actual_squares = 0;
    double reference_squares = 0;
    double loss_squares = 0;
    double exact_squares = 0;
    for (size_t i = 0; i < actual.size(); ++i) {
        const double a = actual[i];
        const double reference = round_to(expectation.dtype, expectation.reference()[i]);
        if (std::isinf(a) && a == reference) continue;
        const double error = std::abs(a - reference);
        metrics.mae += error;
        metrics.mse += error * error;
        metrics.max_ae = std::max(metrics.max_ae, error);
        magnitudes += std::abs(reference);
        dot += a * reference;
        actual_squares += a * a;
        reference_squares += reference * reference;
        loss_squares += (a - expectation.exact[i]) * (a - expectation.exact[i]);
        exact_squares += expectation.exact[i] * expectation.exact[i];
    }
    if (std::isnan(metrics.mae)) metrics.max_ae = metrics.mae;
    metrics.rel_mae = metrics.mae == 0 ? 0 : metrics.mae / magnitudes;
    metrics.mae /= static_cast<double>(actual.size());
    metrics.mse /= static_cast<double>(actual.size());
    metrics.rmse = std::sqrt(metrics.mse);
    metrics.least_norm = std::sqrt(std::min(actual_squares, reference_squares));
    const double norms = std::sqrt(actual_squares) * std::sqrt(reference_squares);
    metrics.cos_sim = metrics.max_ae == 0 ? 1 : norms == 0 ? 0 : std::clamp(dot / norms, -1.0, 1.0);
    metrics.rel_l2 = loss_squares == 0 ? 0 : std::sqrt(loss_squares / exact_squares);
    return metrics;
}

double relative_l2(std::span<const double> values, std::span<const double> exact) {
    double errors = 0;
    double squares = 0;
    for (size_t i = 0; i < exact.size(); ++i) {
        errors += (values[i] - exact[i]) * (values[i] - exact[i]);
        squares += exact[i] * exact[i];
    }
    return errors == 0 ? 0 : std::sqrt(errors / squares);
}

}  // namespace rankcheck
