// The fast path of the all-reduce's reference: a few groups at a time, with an element in each lane of a vector.
#pragma once

#include "golden/allreduce.h"

namespace rankcheck::golden {

inline int64_t group_count(const AllReduceProblem& problem) {
    return problem.rows * ceil_div(problem.hidden, problem.group);
}

// The first element of a group.
inline int64_t start_of(const AllReduceProblem& problem, int64_t group) {
    const int64_t per_row = ceil_div(problem.hidden, problem.group);
    return group / per_row * problem.hidden + group % per_row * problem.group;
}

// The rank that is the last to add to a group, in a ring and in two-shot.
inline int ring_chunk_of(const AllReduceProblem& problem, int64_t group) {
    const int64_t shorter = group_count(problem) / problem.ranks;
    const int64_t longer_chunks = group_count(problem) % problem.ranks;
    return static_cast<int>(group < longer_chunks * (shorter + 1) ? group / (shorter + 1)
                                                                  : (group - longer_chunks) / shorter);
}

// Writes the values and bounds of `groups`, which in a ring are of one chunk, into a result that starts at
// `first_element`. Where a value overflows or is NaN, or the quantizer is no basic one, it writes nothing, and returns
// false.
bool fill_tile(const AllReduceProblem& problem, Range groups, int64_t first_element, Expectation& result);

}  // namespace rankcheck::golden
