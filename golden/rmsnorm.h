// The fp64 reference of the residual connection and RMSNorm that follow an all-reduce.
#pragma once

#include <span>

#include "core/expectation.h"

namespace rankcheck::golden {

struct RmsNormProblem {
    Expectation sum;                  // [rows, hidden], before it is rounded to its type
    std::span<const float> residual;  // the same rows
    std::span<const float> weight;    // [hidden]
    double eps = 0;
    double weight_offset = 0;
};

struct RmsNormGolden {
    Expectation residual;
    Expectation out;
};

// The limits hold whether or not the sum, the new residual and the normalised value are rounded before their next use.
RmsNormGolden rmsnorm(const RmsNormProblem& problem);

// The same for `out` alone, where `sum.exact` is the new residual as the kernel stored it. `residual` is not read.
Expectation rmsnorm_of_stored(const RmsNormProblem& problem);

}  // namespace rankcheck::golden
