// The reference quantizer, and what it may give when its input is known only to lie in an interval.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "core/dtype.h"
#include "core/scale_rule.h"

namespace rankcheck::golden {

// The model's value, and the limits within which other right implementations may land.
struct Enclosure {
    double value = 0;
    double low = 0;
    double high = 0;

    static Enclosure of(double value) { return {value, value, value}; }
    double radius() const { return high - value > value - low ? high - value : value - low; }
    double magnitude() const { return high > -low ? high : -low; }

    // For a largest magnitude: takes in one more value.
    void raise_to(const Enclosure& x) {
        *this = {std::max(value, std::abs(x.value)), std::max({low, x.low, -x.high}), std::max(high, x.magnitude())};
    }
};

struct Interval {
    double low = HUGE_VAL;
    double high = -HUGE_VAL;

    void include(double value) {
        low = std::min(low, value);
        high = std::max(high, value);
    }
};

struct Quantizer {
    DType format = DType::Int8;
    DType scale_type = DType::Fp32;
    bool reciprocal = false;  // see Arithmetic
    ScaleRule rule;

    // Each value is divided by an fp32 or e8m0 scale of its group. The next three and round_trip are for such a one.
    bool is_basic() const;

    // fp32: amax / qmax, or 1 where that is 0. e8m0: 2^(floor(log2 amax) - floor(log2 qmax)), or twice that by the
    // rule, and at least 2^-127.
    float scale_for(float amax) const;

    // The scales that a right implementation may have, if the group's amax lies between these.
    Interval scales_for(float least_amax, float most_amax) const;

    // The quotient, saturated and rounded to the format.
    double code_for(float quotient) const;

    // Replaces one group of fp32 values by code * scale. Only some quantizers read the tensor's largest magnitude.
    void through_wire(std::span<Enclosure> group, const Enclosure& tensor_amax = {}) const;

    // Does the same, and then rounds each product to fp32 and to `dtype`, as it is stored on arrival.
    void round_trip(std::span<float> group, DType dtype) const;

    // The scale that all groups of a tensor share, or 1.
    double tensor_scale(float amax) const;

  private:
    void follow_rule(std::span<Enclosure> group, const Enclosure& tensor_amax) const;
};

}  // namespace rankcheck::golden
