// Judges one rank's outputs against their goldens. Every command's verdicts on a case come from here.
#pragma once

#include "check/assessment.h"
#include "check/sampled_rows.h"
#include "ops/plan.h"

namespace rankcheck {

struct Rules {
    Gate gate = Gate::Bound;
    ThresholdTable table;
    std::optional<Tolerance> tolerance;  // decides in place of the gate
    bool explain = true;                 // false leaves out the worst elements, the map, the diagnosis and the hint
    bool find_causes = true;             // as a part of that, by further goldens
    bool hints = true;                   // and name the declarations that would explain a failure
};

// A row for each output that has a golden, in the operator's order. `inputs` are those of the rank's group.
// Refuses outputs that are missing or of another size. Explaining a failure may compute further goldens.
std::vector<Assessment> check_rank(const Plan& plan, const Inputs& inputs, int job_rank, const Expectations& golden,
                                   const OutputValues& outputs, const Rules& rules);

// One output against one golden. Explaining it takes no further golden.
Assessment assess(const Expectation& expectation, std::span<const double> actual, const Criteria& criteria,
                  bool explain);

// A sum over many ranks has wide limits, which would hide a mistake in what is computed from it. So the main output
// must also be what the rank's own first output implies, and passes by that alone if `first` has passed.
void hold_to_first(Assessment& row, const Assessment& first, const Expectation& implied, std::span<const double> actual,
                   const Criteria& criteria, bool explain);

// Remarks on a sum of many ranks that has passed, if it would pass without the last one's share too.
void note_if_a_share_may_be_lost(Assessment& row, const JudgedOutput& output, const Criteria& criteria);

// The row of the first output speaks for the copy too, and shows its elements if it has no wrong ones of its own.
void add_copy(Assessment& row, const Assessment& copy);

Expectation same_bits_as(std::vector<double> wanted, const OutputSpec& output, const Names& axes);

// Holds `actual` to the bits of `wanted`. `axes` are for the diagnosis, and may be empty.
Assessment check_same_bits(const OutputSpec& output, const Names& axes, std::vector<double> wanted,
                           std::span<const double> actual);

// Fails a row for something besides its output, such as a written guard band. No reasons change nothing.
void fail_for(Assessment& row, const Names& reasons);

// Makes a tolerance decide the row. `count` is the number of elements that `closeness` has seen.
void judge_by_tolerance(Assessment& row, const Closeness& closeness, const Tolerance& tolerance, int64_t count);

}  // namespace rankcheck
