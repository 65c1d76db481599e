// The fp64 reference of a sum over ranks that is rounded to 16 bits at every addition, in an order that is not known.
#pragma once

#include "golden/allreduce.h"

namespace rankcheck::golden {

struct PlainSumProblem {
    int ranks = 1;
    int64_t hidden = 1;
    Range rows;                  // of x, that are wanted
    DType dtype = DType::Bf16;   // of x and of the output
    DType format = DType::Bf16;  // of the terms and of every partial sum
    bool mean = false;
    RankReader x;
};

// docs/verdict.md derives its limits.
Expectation plain_sum(const PlainSumProblem& problem);

}  // namespace rankcheck::golden
