// The tests of the default gate. docs/verdict.md gives their reasons and their false-alarm rates.
#pragma once

#include <optional>
#include <span>

#include "core/expectation.h"

namespace rankcheck {

// The fraction of each test's limit that an output uses: it passes at 1 or less. Never NaN.
struct LimitRatios {
    double bound = 0;
    std::optional<double> peak;  // these four are empty where the bound alone is tight
    std::optional<double> spread;
    std::optional<double> bias;
    std::optional<double> local;
    bool unbounded = false;  // some elements have no bound
    double coverage = 1;     // the fraction of the elements that were checked against a useful limit

    double largest() const;
};

LimitRatios limit_ratios(const Expectation& expectation, std::span<const double> actual);

// How far `golden` is from the values that round to `actual` in `dtype`. Infinite for NaN.
double residual(DType dtype, double actual, double golden);

// The largest residual that both the hard bound and the peak test allow one element of the golden.
double allowed_residual(const Expectation& expectation, int64_t index);

// Half the step from `actual` to the next value of `dtype` in the direction of `golden`.
double half_step(DType dtype, double actual, double golden);

// The fraction of allowed_residual that a value uses at an index of the output.
double element_ratio(const Expectation& expectation, int64_t index, double actual);

// The indices at which that is above 1, in order.
std::vector<int64_t> wrong_elements(const Expectation& expectation, std::span<const double> actual);

}  // namespace rankcheck
