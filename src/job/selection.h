// From the command line's suites, files and filters to a list of cases.
#pragma once

#include <string>
#include <vector>

#include "cases/suites.h"
#include "ops/plan.h"

namespace rankcheck {

struct Selection {
    Names sources;   // suites and case files; without any, one case of `op`, or else the acceptance suite
    std::string op;  // with sources, keeps this operator's cases
    Names settings;  // KEY=VALUE, for every selected case whose operator has the key
    Names only;      // globs, of which a name must match one
};

// KEY=VALUE texts as a table, each value with its flag as its origin.
Value read_settings(const Names& settings);

// The result is never empty. Each case's `source` holds the arguments that select that case alone.
std::vector<Case> select_cases(const Selection& selection);

// Reads and checks the selected cases. See Plan for the rank counts.
std::vector<Plan> plan_cases(const Selection& selection, std::optional<int> job_ranks,
                             std::optional<int> fallback_ranks = {});

}  // namespace rankcheck
