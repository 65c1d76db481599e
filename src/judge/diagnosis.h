// Says what a wrong output looks like.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/expectation.h"

namespace rankcheck {

struct Offender {
    Shape coordinates;
    double actual = 0;
    double golden = 0;
    double allowed = 0;  // the largest |actual - golden| that would pass; NaN under a rule that has none
};

// The elements that use the most of their limits, the worst first.
std::vector<Offender> worst_elements(const Expectation& expectation, std::span<const double> actual, size_t count);

// For an output that is a sum over ranks: what each adds.
struct Contributions {
    int first_rank = 0;
    int ranks = 0;
    std::function<std::vector<double>(int)> of;  // counts from first_rank; empty if the output is no sum
};

struct Diagnosis {
    std::string text;  // such as "rank 2's share is missing, only in row 5"; empty if no pattern fits
    int rank = -1;     // the one that the text names
    bool may_be_rounding = false;
    bool may_be_logic = false;  // the values are numbers, which some other computation may have given
    bool truncated = false;
    bool has_nan = false;
    std::string place;  // empty if the errors are everywhere

    // Sets the text to this and the place.
    void name_as(const std::string& kind);
};

Diagnosis describe_error(const Expectation& expectation, std::span<const double> actual,
                         const Contributions& contributions = {});

}  // namespace rankcheck
