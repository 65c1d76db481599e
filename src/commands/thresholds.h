// The `thresholds` command: how each pass rule fares per operator, dtype and format, and limits to recommend.
#pragma once

#include "job/selection.h"

namespace rankcheck {

struct ThresholdsOptions {
    Selection selection;
    std::optional<int> ranks;  // threads of this process, on the CPU backend
    uint64_t seed = 1;
    std::string thresholds;  // to compare in place of CANN's
    std::string out;
    bool only_formats = false;
    std::vector<int> rank_counts;  // on which the formats are compared
};

// Prints and writes the comparison of pass rules, and for collectives that of wire formats.
void compare_thresholds(const ThresholdsOptions& options);

}  // namespace rankcheck
