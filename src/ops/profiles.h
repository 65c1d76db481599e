// The values of `arithmetic.like`: what known kernels declare.
#pragma once

#include "core/keys.h"

namespace rankcheck {

struct Profile {
    // Each value is "true", "dtype", a number or the name of a type.
    using Declared = std::vector<std::pair<std::string, std::string>>;

    std::string name;
    Names operators;
    Declared keys;
    std::string source;
    std::optional<Declared> gradient_keys;  // what its backward pass adds, if it has one

    bool covers(const std::string& op, bool gradients) const {
        return gradients ? gradient_keys.has_value() : contains(operators, op);
    }

    // Its keys for a case of this type, which it must cover.
    Value table(DType dtype, bool gradients) const;
};

const std::vector<Profile>& profiles();

// The table, with the keys that its `like` stands for. A key that is written out wins.
Value with_profile(const Value& arithmetic, const std::string& op, bool gradients, DType dtype,
                   const std::string& subject);

}  // namespace rankcheck
