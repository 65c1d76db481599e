// [case.arithmetic]: where the code under test differs from the default on purpose.
#pragma once

#include <string>
#include <vector>

#include "golden/arithmetic.h"
#include "ops/registry.h"

namespace rankcheck {

golden::Arithmetic read_arithmetic(Keys& declared, DType dtype);

// The arithmetic keys of attention's forward pass, and those of a case with gradients.
const Names& attention_arithmetic_keys();
const Names& gradient_arithmetic_keys();

struct Declaration {
    // How the errors of such a kernel are told from those of a bug.
    enum class Sign {
        Few,         // it widens the limits of few elements, so a bug would hardly keep to them
        Truncation,  // the output falls short by half a step on average
        Replayed,    // the golden can make the same roundings
        Noise,       // they have a known size in every element
    };

    std::string text;  // as the user would write it
    golden::Arithmetic arithmetic;
    Sign sign;
};

// What one more declaration, of those in `keys`, could make of `declared`.
std::vector<Declaration> further_declarations(const Names& keys, DType dtype, const golden::Arithmetic& declared);

struct ReplayChoice {
    std::string text;
    golden::Replay replay;
};

// The known ways to make the roundings of an arithmetic that rounds_scores().
std::vector<ReplayChoice> replay_choices(const golden::Arithmetic& declared);

}  // namespace rankcheck
