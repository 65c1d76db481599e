#include "golden/arithmetic.h"

namespace rankcheck::golden {

void allow_truncation(Expectation& expectation) {
    const double roundoff = unit_roundoff(expectation.dtype);
    const double floor = smallest_subnormal(expectation.dtype) / 2;
    for (size_t i = 0; i < expectation.bound.size(); ++i) {
        if (std::isinf(expectation.reference()[i])) continue;  // an infinite answer is met exactly
        const double half_step = roundoff * (std::abs(expectation.reference()[i]) + expectation.bound[i]) + floor;
        expectation.bound[i] += half_step;
        if (!expectation.drift.empty()) expectation.drift[i] += half_step;
    }
}

void allow_also(Expectation& expectation, const Expectation& other) {
    for (size_t i = 0; i < expectation.bound.size(); ++i) {
        const double gap = other.exact[i] == expectation.exact[i] ? 0 : std::abs(other.exact[i] - expectation.exact[i]);
        // The other way may overflow, and then nothing is known.
        const bool known = std::isfinite(gap);
        expectation.bound[i] = known ? std::max(expectation.bound[i], gap + other.bound[i]) : HUGE_VAL;
        if (!known) continue;
        expectation.drift[i] = std::max(expectation.drift[i], gap + other.drift[i]);
        expectation.noise[i] = std::max(expectation.noise[i], other.noise[i]);
    }
}

}  // namespace rankcheck::golden
