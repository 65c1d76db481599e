// Each parser with valid samples and what must hold for any input. libFuzzer and the property tests share them.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/text.h"

namespace rankcheck::fuzz {

struct Target {
    std::string name;
    Names samples;
    std::function<void(const std::string& bytes)> parse;  // may refuse with an Error
    std::string named;                                    // what such an Error must mention
};

const std::vector<Target>& targets();

// Whether the input was accepted. Throws std::logic_error if a rule is broken.
bool accepts(const Target& target, const std::string& bytes);

}  // namespace rankcheck::fuzz
