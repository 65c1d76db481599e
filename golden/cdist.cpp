#include "golden/cdist.h"

#include <algorithm>
#include <cmath>

#include "core/parallel.h"

namespace rankcheck::golden {
namespace {

// Subtracts first: |a|^2 + |b|^2 - 2 a.b cancels on near-equal rows, even in fp64.
double distance(std::span<const float> a, std::span<const float> b, double p) {
    const auto gap = [&](size_t d) { return std::abs(static_cast<double>(a[d]) - b[d]); };
    double largest = 0;
    for (size_t d = 0; d < a.size(); ++d) largest = std::max(largest, gap(d));
    if (largest == 0 || std::isinf(p)) return largest;
    double sum = 0;
    for (size_t d = 0; d < a.size(); ++d) {
        sum += p == 0   ? (gap(d) != 0 ? 1 : 0)
               : p == 1 ? gap(d)
               : p == 2 ? gap(d) * gap(d)
                        : std::pow(gap(d) / largest, p);
    }
    if (p == 0 || p == 1) return sum;
    return p == 2 ? std::sqrt(sum) : largest * std::pow(sum, 1 / p);
}

// Every term is positive, so each rounding moves the distance by a share of itself.
double distance_bound(const CdistProblem& problem, double distance) {
    if (distance == 0) return 0;
    const DType accumulator = problem.arithmetic.accumulator;
    const double u = unit_roundoff(accumulator);
    const double p = problem.p;
    const auto dim = static_cast<double>(problem.dim);
    if (p == 0) return distance <= 1 / u ? 0 : distance - 1 / u;  // a count is exact until adding 1 does nothing
    double share = u;                                             // the subtraction
    if (!std::isinf(p)) share += (dim + 2) * u / p + 2 * u;       // the terms and their sum, then the root
    if (p != 1 && p != 2 && !std::isinf(p)) {
        // pow as exp2(p log2 x) errs in proportion to its exponent, in each term and in the root.
        share += 4 * kFp32Roundoff * (4 + 2 * std::abs(std::log(distance)) + (4 + std::log(dim)) / p);
    }
    return std::expm1(share) * distance + dim * smallest_subnormal(accumulator);
}

}  // namespace

Expectation cdist(const CdistProblem& problem) {
    const int64_t dim = problem.dim;
    const int64_t m = std::ssize(problem.x1) / dim;
    const int64_t n = std::ssize(problem.x2) / dim;
    Expectation result{.dtype = problem.dtype, .shape = {m, n}, .axes = {"row", "column"}, .row_length = n};
    result.exact.resize(m * n);
    result.bound.resize(m * n);
    parallel_for(m, [&](int64_t i) {
        for (int64_t j = 0; j < n; ++j) {
            const double value =
                distance(problem.x1.subspan(i * dim, dim), problem.x2.subspan(j * dim, dim), problem.p);
            result.exact[i * n + j] = value;
            result.bound[i * n + j] = distance_bound(problem, value);
        }
    });
    return result;
}

}  // namespace rankcheck::golden
