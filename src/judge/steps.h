// How far an output is from its golden, once its own rounding is taken out.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/dtype.h"

namespace rankcheck {

inline double ratio_of(double used, double limit) {
    if (used == 0) return 0;
    return std::isinf(used) ? used : used / limit;
}

// The spacing of a type's values.
class Steps {
  public:
    explicit Steps(DType dtype)
        : least_power_(std::ldexp(1.0, 1 - info(dtype).bias)),
          roundoff_(unit_roundoff(dtype)),
          overflow_(info(dtype).max + half(info(dtype).max, HUGE_VAL)) {}

    double half(double actual, double golden) const {
        constexpr uint64_t kExponent = uint64_t{0x7FF} << 52;
        const double power = std::max(std::bit_cast<double>(std::bit_cast<uint64_t>(actual) & kExponent), least_power_);
        // Below a power of two the values are twice as dense.
        const bool steps_down =
            std::abs(actual) == power && power > least_power_ && (actual > 0 ? golden < actual : golden > actual);
        return power * (steps_down ? roundoff_ / 2 : roundoff_);
    }

    double residual(double actual, double golden) const {
        if (const double gap = std::abs(actual - golden); gap < HUGE_VAL) {
            return std::max(0.0, gap - half(actual, golden));
        }
        if (!std::isinf(actual) || !std::isfinite(golden)) return actual == golden ? 0 : HUGE_VAL;
        return std::max(0.0, overflow_ - (actual > 0 ? golden : -golden));
    }

    // An infinite golden is an exact answer, and no overflow.
    bool overflows(double golden) const { return std::abs(golden) >= overflow_ && std::isfinite(golden); }

    double least_power() const { return least_power_; }
    double roundoff() const { return roundoff_; }
    double overflow() const { return overflow_; }

  private:
    double least_power_;
    double roundoff_;
    double overflow_;  // the least magnitude that rounds to infinity
};

}  // namespace rankcheck
