// From an output to its row of results: the verdict and, for a failure, what can be said about it.
#pragma once

#include "report/result.h"
#include "run/trial.h"

namespace rankcheck {

// Without rows or suspects yet.
CaseResult result_for(const Plan& plan, const std::string& replay);

// Of a case that did not run. `refusals` has each rank's reason, and is empty for a rank that had none.
CaseResult skipped_result(const Plan& plan, const std::string& replay, const std::string& kernel,
                          const Names& refusals);

RankResult assess_output(const Expectation& expectation, std::span<const double> actual, const Criteria& criteria,
                         int job_rank);

// For a failed row, adds what takes the case itself to find: a rank's missing share, or a declaration under which
// the output would pass. It computes further goldens.
void explain_with_case(RankResult& row, const Expectation& expectation, std::span<const double> actual,
                       const Plan& plan, const Inputs& inputs);

// Fails the row for what a trial did besides its output: a wrong round trip, a guard band, a changed input.
void assess_side_effects(RankResult& row, const Trial& trial, const std::vector<HostInput>& inputs);

// Outputs alone seldom show where an error began. They do if no other rank had a part, or if a sum is wrong by
// exactly one rank's share, or on a few ranks only.
std::vector<Suspect> suspects_from_outputs(const CaseResult& result, const Plan& plan);

}  // namespace rankcheck
