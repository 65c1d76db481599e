// The fp64 reference of the quantized all-reduce.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include "core/expectation.h"
#include "golden/arithmetic.h"
#include "golden/quantizer.h"

namespace rankcheck::golden {

enum class Algorithm { OneShot, TwoShot, Ring };

// Fills `values` with a rank's elements from `offset` on. Called from several threads at once.
using RankReader = std::function<void(int rank, int64_t offset, std::span<float> values)>;

struct AllReduceProblem {
    int ranks = 1;
    int64_t rows = 1;
    int64_t hidden = 1;
    int64_t group = 1;
    DType dtype = DType::Fp32;
    std::optional<Quantizer> quantizer;  // empty if x is summed as it is, or holds codes already
    Algorithm algorithm = Algorithm::OneShot;
    Arithmetic arithmetic;
    RankReader x;       // [rows, hidden]
    RankReader scales;  // [rows, groups]; set if x holds codes

    // Limits the result to these groups, which are numbered in row order.
    std::optional<Range> groups;

    bool mean = false;  // the last step divides by the number of ranks
    int roundings_of_mean() const { return mean ? 2 : 0; }

    // For a quantizer that scales a whole tensor: the largest magnitude of each rank's x, and in two-shot of each
    // chunk's sums. Such a one has no ring.
    std::vector<float> amax;
    std::vector<Enclosure> chunk_amax;
};

float largest_magnitude(const RankReader& x, int rank, int64_t count);
// Needs the problem's amax.
Enclosure largest_sum_in_chunk(const AllReduceProblem& problem, int chunk);

// Holds a few groups of one rank at a time, so memory does not grow with the rank count.
Expectation allreduce(const AllReduceProblem& problem);

// Gives the same bits with plain loops, which are the definition.
Expectation plain_allreduce(const AllReduceProblem& problem);

// The value of the lowest set bit. Infinite for zero.
double quantum_of(double value);

// How far a sum of `terms` products may lie from the exact sum, in any order, fused or not.
// Infinite if the accumulator could overflow.
double sum_bound(int64_t terms, double sum_of_magnitudes, DType accumulator);

}  // namespace rankcheck::golden
