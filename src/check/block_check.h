// Judges an output a block of rows at a time, for a case that is too large to be held in fp64.
#pragma once

#include "check/rank_check.h"
#include "core/digest.h"
#include "core/slabs.h"

namespace rankcheck {

// Each block must pass the gate by itself. The figures are those of the whole, and the explanation is that of the
// first of the worst blocks.
class BlockCheck {
  public:
    // `row_goldens` are the operator's, or null if it has none.
    BlockCheck(const Plan& plan, const Inputs& inputs, int job_rank, OutputSpec output, const Rules& rules,
               RowGoldens* row_goldens);

    // The verdict on the first output, and some of its rows.
    struct First {
        const Assessment& verdict;
        std::vector<double> actual;
    };

    // In order. `golden` has the shape of these rows. `first` is for a main output that may follow from another.
    void add(Range rows, Expectation& golden, std::span<const double> actual, const First* first = nullptr);
    // The same for an output that copies an input.
    void add_copy(Range rows, std::span<const double> actual);

    Assessment result() const;

  private:
    const Plan& plan_;
    const Inputs& inputs_;
    int job_rank_;
    OutputSpec output_;
    const Rules& rules_;
    RowGoldens* row_goldens_;
    Slabs slabs_;
    Criteria criteria_;

    Assessment worst_;
    std::string worst_place_;
    Names remarks_;
    int64_t blocks_as_bad_ = 0;
    MetricSums sums_;
    LimitRatios ratios_;
    double covered_ = 0;  // elements
    int64_t wrong_ = 0;
    RunningDigest digest_;
};

}  // namespace rankcheck
