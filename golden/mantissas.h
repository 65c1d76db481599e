// A rounding errs by up to u P only if P is just above a power of two, and by half of that just below the next.
#pragma once

#include <span>

namespace rankcheck::golden {

// A key with at least this probability is heavy. A row has few of them, so they may all have the worst mantissa.
constexpr double kHeavyProbability = 1.0 / 32;

// The most that the light keys' squared half steps add up to, as a fraction of the sum of (u P)^2, whatever factor a
// kernel has scaled them by before it rounds them. `sum` is that of the weights, which are at most 1.
double mantissa_share(std::span<const float> weights, double sum);

}  // namespace rankcheck::golden
