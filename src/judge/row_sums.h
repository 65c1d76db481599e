// The judge's sums over consecutive elements, in vector code. It takes only finite values with ordinary limits, and
// leaves all else to the plain loops that define the tests.
#pragma once

#include <optional>
#include <span>

#include "core/expectation.h"
#include "judge/steps.h"

namespace rankcheck {

// z is the part of a residual that drift does not explain, in standard deviations, and positive away from zero.
struct RowSums {
    double signed_sizes = 0;  // of z
    double squares = 0;
    double peak = 0;
    double noises = 0;
    double bounds = 0;
    double whole = 0;  // the squared error with the output's rounding left in, over what is usual for both
    double share_of_noise = 0;
    double count = 0;
};

// `first` is where the row's terms begin, and `rounded` has its golden in the output's type. Adds each z squared to
// `squares`, unless it returns nothing.
std::optional<RowSums> sum_ordinary_row(const Expectation& expectation, const Steps& steps, int64_t first,
                                        std::span<const double> actual, std::span<const double> rounded,
                                        std::span<double> squares);

// The largest residual over its bound.
std::optional<double> ordinary_bound_ratio(const Expectation& expectation, const Steps& steps, int64_t first,
                                           std::span<const double> actual);

}  // namespace rankcheck
