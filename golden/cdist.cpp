#include "golden/cdist.h"

#include <algorithm>
#include <cmath>

#include "core/huge_pages.h"
#include "core/parallel.h"
#include "golden/cdist_blocked.h"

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

bool needs_pow(double p) {
    return p != 0 && p != 1 && p != 2 && !std::isinf(p);
}

// fp32 subtracts and adds subnormals exactly, and the powers are scaled, so only the root and its product with the
// scale round to a subnormal. A narrow accumulator may round every term.
double underflow_of(const CdistProblem& problem) {
    const DType accumulator = problem.arithmetic.accumulator;
    if (accumulator != DType::Fp32) return static_cast<double>(problem.dim) * smallest_subnormal(accumulator);
    return problem.p == 1 || std::isinf(problem.p) ? 0 : 2 * kFp32Smallest;
}

// Every term is positive, so each rounding moves the distance by a fraction of itself.
class DistanceBound {
  public:
    explicit DistanceBound(const CdistProblem& problem)
        : p_(problem.p),
          dim_(static_cast<double>(problem.dim)),
          u_(unit_roundoff(problem.arithmetic.accumulator)),
          // The subtraction, the terms and their sum, then the root.
          relative_error_(p_ == 0 || std::isinf(p_) ? u_ : u_ + ((dim_ + 2) * u_ / p_ + 2 * u_)),
          growth_(std::expm1(relative_error_)),
          underflow_(underflow_of(problem)) {}

    double of(double distance) const {
        if (p_ == 0) return distance <= 1 / u_ ? 0 : distance - 1 / u_;  // a count is exact until adding 1 does nothing
        if (!needs_pow(p_)) return grown(distance, growth_);
        // pow as exp2(p log2 x) errs in proportion to its exponent, in each term and in the root.
        const double powers = 4 * kFp32Roundoff * (4 + 2 * std::abs(std::log(distance)) + (4 + std::log(dim_)) / p_);
        return grown(distance, std::expm1(relative_error_ + powers));
    }

    void of_each(std::span<const double> distances, double* bounds) const {
        if (p_ == 0 || needs_pow(p_)) {
            std::transform(distances.begin(), distances.end(), bounds, [this](double each) { return of(each); });
            return;
        }
        const DistanceBound copy = *this;  // a local cannot alias the bounds, and so stays in registers
        for (const double distance : distances) *bounds++ = copy.grown(distance, copy.growth_);
    }

  private:
    double grown(double distance, double growth) const { return distance == 0 ? 0 : growth * distance + underflow_; }

    double p_;
    double dim_;
    double u_;
    double relative_error_;
    double growth_;
    double underflow_;
};

Expectation blank_distances(const CdistProblem& problem) {
    const int64_t m = std::ssize(problem.x1) / problem.dim;
    const int64_t n = std::ssize(problem.x2) / problem.dim;
    Expectation result{.dtype = problem.dtype, .shape = {m, n}, .axes = {"row", "column"}, .row_length = n};
    parallel_for(2, [&](int64_t i) { resize_in_huge_pages(i == 0 ? result.exact : result.bound, m * n); });
    return result;
}

}  // namespace

Expectation plain_cdist(const CdistProblem& problem) {
    const int64_t dim = problem.dim;
    const DistanceBound bound(problem);
    Expectation result = blank_distances(problem);
    const int64_t n = result.row_length;
    parallel_for(result.shape[0], [&](int64_t i) {
        for (int64_t j = 0; j < n; ++j) {
            const double value =
                distance(problem.x1.subspan(i * dim, dim), problem.x2.subspan(j * dim, dim), problem.p);
            result.exact[i * n + j] = value;
            result.bound[i * n + j] = bound.of(value);
        }
    });
    return result;
}

Expectation cdist(const CdistProblem& problem) {
    const auto finite = [](std::span<const float> x) {
        return std::all_of(x.begin(), x.end(), [](float value) { return std::isfinite(value); });
    };
    if (needs_pow(problem.p) || !finite(problem.x1) || !finite(problem.x2)) return plain_cdist(problem);
    const DistanceBound bound(problem);
    Expectation result = blank_distances(problem);
    distances::blocked(problem, [&](int64_t index, std::span<const double> values) {
        std::copy(values.begin(), values.end(), &result.exact[index]);
        bound.of_each(values, &result.bound[index]);
    });
    return result;
}

}  // namespace rankcheck::golden
