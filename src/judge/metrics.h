// Whole-tensor error metrics.
#pragma once

#include <span>

#include "core/expectation.h"

namespace rankcheck {

// All are summed in fp64. A NaN in the output makes them NaN, and a matching infinity counts as no error.
struct Metrics {
    // Against the reference rounded to the output type.
    double mae = 0;
    double max_ae = 0;
    double mse = 0;
    double rmse = 0;
    double cos_sim = 1;
    double rel_mae = 0;     // mae over the reference's mean magnitude
    double least_norm = 0;  // of the output and that reference

    double rel_l2 = 0;  // against the exact answer, so it includes the quantization loss
};

// The sums behind the metrics, taken a block at a time.
class MetricSums {
  public:
    // `reference` is rounded to the output type already.
    void add(std::span<const double> actual, std::span<const double> reference, std::span<const double> exact);
    // Adds one element at a time. The sums differ from add()'s only in their order.
    void add_plainly(std::span<const double> actual, std::span<const double> reference, std::span<const double> exact);
    void merge(const MetricSums& other);

    Metrics metrics() const;
    bool reference_is_zero() const { return magnitudes_ == 0; }
    int64_t matching_infinities() const { return matching_infinities_; }

  private:
    int64_t count_ = 0;
    int64_t matching_infinities_ = 0;
    double errors_ = 0;
    double largest_error_ = 0;
    double error_squares_ = 0;
    double magnitudes_ = 0;
    double dot_ = 0;
    double actual_squares_ = 0;
    double reference_squares_ = 0;
    double loss_squares_ = 0;
    double exact_squares_ = 0;
};

MetricSums metric_sums(const Expectation& expectation, std::span<const double> actual);

inline Metrics measure(const Expectation& expectation, std::span<const double> actual) {
    return metric_sums(expectation, actual).metrics();
}

// |values - exact| / |exact| in the Euclidean norm, leaving out matching infinities.
double relative_l2(std::span<const double> values, std::span<const double> exact);

}  // namespace rankcheck
