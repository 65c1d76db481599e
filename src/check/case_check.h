// Judges all ranks of a case from their outputs alone, wherever those and the goldens are kept.
#pragma once

#include "check/rank_check.h"
#include "check/suspect.h"
#include "core/stored_tensor.h"

namespace rankcheck {

struct CaseVerdict {
    std::vector<Assessment> rows;  // by rank, and within a rank by output
    std::vector<Suspect> suspects;

    Status status() const;
};

// Null if the output was not given.
using OutputOpener = std::function<std::unique_ptr<StoredTensor>(const OutputSpec& output, int job_rank)>;
// The answer need only last until the next call.
using GoldenSource = std::function<const Expectations&(int job_rank)>;

// Holds one rank's outputs in memory at a time.
CaseVerdict check_case(const Plan& plan, uint64_t seed, const GoldenSource& golden, const OutputOpener& open,
                       const Rules& rules);

// Refuses a tensor of another shape, or of a type that cannot hold every value of the output's.
std::vector<double> read_output(const StoredTensor& tensor, const OutputSpec& output, const Names& axes);

// Those of a rank's outputs that were given.
OutputValues read_outputs(const Plan& plan, int job_rank, const Expectations& golden, const OutputOpener& open);

// For each rank that failed, the diagnosis of its first failing output.
using Failures = std::map<int, Diagnosis>;

template <class Rows>
Failures failures_in(const Rows& rows) {
    Failures failures;
    for (const Assessment& row : rows) {
        if (row.verdict.status == Status::Fail && row.measured) failures.try_emplace(row.rank, row.diagnosis);
    }
    return failures;
}

// Outputs alone seldom show where an error began. They do if no other rank had a part, if a sum is wrong on a
// minority of the ranks, or if it is wrong by exactly one rank's contribution.
std::vector<Suspect> suspects_from_outputs(const Failures& failures, const Plan& plan);

// For a rank that fails an operator in which no other rank has a part.
Suspect lone_suspect(int job_rank, const Plan& plan);

}  // namespace rankcheck
