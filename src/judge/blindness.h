// Finds out whether limits are so wide that a plainly wrong output would pass. docs/verdict.md gives the rule.
#pragma once

#include <optional>
#include <string>

#include "core/expectation.h"
#include "judge/verdict.h"

namespace rankcheck {

struct Blindness {
    int64_t elements = 0;  // of the output, that could be wrong without failing
    std::string reason;    // says which wrong output would pass, and what the user can do about it
    bool vouched = false;  // they are rows that cancel, and few enough for the output to pass on the others
};

// Tries zeros and 1.5 times the answer against the criteria, and zeros in each single row against its limits.
// The result depends on the golden alone, and is empty if all of these would fail.
std::optional<Blindness> find_blindness(const Expectation& expectation, const Criteria& criteria);

}  // namespace rankcheck
