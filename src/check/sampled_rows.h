// Chooses the rows of a first output on which causes and replays are tried.
#pragma once

#include "ops/plan.h"

namespace rankcheck {

// Some rows of an output.
struct Block {
    Range rows;
    int64_t first_element = 0;
    RowGoldens* goldens = nullptr;  // if the operator has them
};

// An output of one rank, as a rule the first, with what it was made from.
struct JudgedOutput {
    const Plan& plan;
    const Inputs& inputs;
    int rank;  // in its group
    const Expectation& golden;
    std::span<const double> actual;
    std::optional<Block> block;  // if those two are only of that
};

struct SampledOutput {
    std::unique_ptr<RowSample> sample;  // null if the operator has none, or no row has a golden
    std::vector<double> actual;
};

// Rows from all over the output, whatever their errors.
SampledOutput sample_evenly(const JudgedOutput& output);

// The rows with the largest errors, the worst first.
SampledOutput sample_worst(const JudgedOutput& output);

}  // namespace rankcheck
