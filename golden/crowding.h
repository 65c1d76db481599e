// Equal probabilities round alike, so their errors add up instead of averaging out. This finds them.
#pragma once

#include <span>
#include <vector>

#include "core/dtype.h"

namespace rankcheck::golden {

constexpr float kCrowded = 0;

// For each probability: kCrowded if so many are near it that their errors count as one-sided, else how many share
// its rounding error (1 or more). Near means in the same quarter of a step of `stored`.
std::vector<float> multiplicities(std::span<const double> probabilities, DType stored);

}  // namespace rankcheck::golden
