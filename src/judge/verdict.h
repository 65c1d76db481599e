// Holds an output against an Expectation. The judge knows no operator.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "judge/bound_gate.h"
#include "judge/metrics.h"
#include "judge/table.h"

namespace rankcheck {

// In order of severity. Skipped: a plugin does not support the case, so there is no output.
// Unchecked: nothing was found wrong, but some elements have no bound, all overflow, or the limits are so wide that a
// plainly wrong output would pass too.
enum class Status { Pass, Skipped, Unchecked, Fail };
const Names& status_names();

enum class Gate { Bound, Table, Both };
const Names& gate_names();

struct Criteria {
    Gate gate = Gate::Bound;
    TableLimit table;
};

// The elements that are outside their own limits.
struct FirstWrong {
    int64_t count = 0;
    int64_t index = 0;
    double actual = 0;
    double golden = 0;
};

struct Verdict {
    Status status = Status::Fail;
    Metrics metrics;
    LimitRatios ratios;
    bool table_pass = false;
    Names reasons;  // a line for each test that it did not pass
    FirstWrong first_wrong;
    MetricSums sums;  // behind the metrics
};

Verdict judge(const Expectation& expectation, std::span<const double> actual, const Criteria& criteria);

}  // namespace rankcheck
