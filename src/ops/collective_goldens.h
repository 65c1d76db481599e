// From a collective's shape and inputs to the problems of golden/.
#pragma once

#include "ops/collective_shape.h"

namespace rankcheck {

class CollectiveGoldens final : public RowGoldens {
  public:
    // It refers to `inputs`.
    CollectiveGoldens(CollectiveShape shape, const Inputs& inputs, int rank, const golden::Arithmetic& arithmetic);

    Expectations expect(Range rows, Part part) override;
    std::vector<double> contribution(Range rows, int rank) override;
    int source_of(Range rows) const override;

  private:
    golden::RankReader reader(const char* name, int first_rank) const;
    // Of these ranks' x.
    golden::AllReduceProblem problem_of(Range ranks, Range rows);
    Expectation sum(Range rows, Part part);
    Expectation gathered(Range rows);
    float amax_of(int rank);
    void find_chunk_amaxes(golden::AllReduceProblem& problem);

    CollectiveShape shape_;
    const Inputs& inputs_;
    int64_t first_row_;  // of the rank's output
    golden::Arithmetic arithmetic_;
    std::map<int, float> amaxes_;
    std::map<int, golden::Enclosure> chunk_amaxes_;
};

// That part of some rows.
inline Range part_of(Range rows, Part part) {
    const Range own = even_part(rows.size(), part.count, part.index);
    return {rows.begin + own.begin, rows.begin + own.end};
}

}  // namespace rankcheck
