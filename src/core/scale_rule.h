// How a quantizer finds its scales and codes. It is a description only: golden/ and kernels/ each compute by it.
// docs/quantizers.md gives the formulas. Safe to include from CUDA code.
#pragma once

#include <cstdint>

namespace rankcheck {

struct ScaleRule {
    enum class Rounding : uint8_t { Floor, Rceil, Even, Ceil };
    enum class Scope : uint8_t { Group, Tensor, Ranks };
    enum class Order : uint8_t { Divide, Reciprocal, Multiplier };
    enum class Ties : uint8_t { Even, Away, Up };

    Rounding rounding = Rounding::Floor;  // of an e8m0 scale
    Scope scope = Scope::Group;           // the values that share a scale
    Order order = Order::Divide;
    Ties ties = Ties::Even;  // between integer codes

    // The code of the largest magnitude, or 0 for the format's largest. A negative one is the code of that value with
    // its sign, and so the scale has a sign too.
    float divisor = 0;
    float least_amax = 0;  // a smaller one is raised to this

    bool operator==(const ScaleRule&) const = default;
};

}  // namespace rankcheck
