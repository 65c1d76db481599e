#include "golden/plain_sum.h"

#include <utility>

#include "core/convert.h"
#include "core/digest.h"
#include "core/parallel.h"

namespace rankcheck::golden {
namespace {

struct SumLimits {
    double bound = 0;
    double drift = 0;
    double variance = 0;

    // The same for a sum that lies `offset` from the golden.
    SumLimits moved_by(double offset) const { return {bound + std::abs(offset), drift + std::abs(offset), variance}; }
    void allow(const SumLimits& other) {
        *this = {std::max(bound, other.bound), std::max(drift, other.drift), std::max(variance, other.variance)};
    }
};

// The limits of one element. It keeps its memory from one to the next.
class AnyOrder {
  public:
    explicit AnyOrder(const PlainSumProblem& problem)
        : problem_(problem), format_(problem.format), ranks_(problem.ranks) {}

    // `terms` are the `inputs` as values of the format, and add up to `total`.
    SumLimits of(std::span<const double> inputs, std::span<const double> terms, double total) {
        // Where the output has the format, the judge takes out the last rounding as the output's own.
        const bool counts_last = problem_.dtype != format_;
        if (!std::isfinite(total)) return {HUGE_VAL};
        if (!problem_.mean) return of_sum(terms, counts_last);
        // Each term may be multiplied by the rounded 1 / R, as in NCCL, or divided, before it has the format too; or
        // else the sum is.
        SumLimits limits;
        const double inverse = round_to(format_, 1 / ranks_);
        const auto allow_scaled = [&](std::span<const double> values, double gain, DType scaled_in) {
            double sum = 0;
            scaled_.clear();
            for (const double value : values) {
                sum += scaled_.emplace_back(round_to(format_, round_to(scaled_in, value * gain)));
            }
            limits.allow(of_sum(scaled_, counts_last).moved_by(sum - total / ranks_));
        };
        allow_scaled(terms, inverse, format_);
        if (inverse != 1 / ranks_) allow_scaled(terms, 1 / ranks_, format_);
        if (counts_last) allow_scaled(inputs, 1 / ranks_, problem_.dtype);
        const SumLimits whole = of_sum(terms, true);
        if (whole.bound == HUGE_VAL) return limits;
        const double size = (std::abs(total) + whole.bound) / ranks_;
        const double gain_error = std::abs(inverse * ranks_ - 1) + 2 * kFp32Roundoff;
        const SumLimits divided{whole.bound / ranks_, whole.drift / ranks_, whole.variance / ranks_ / ranks_};
        limits.allow(divided.moved_by(gain_error * size + (counts_last ? half_step_at(format_, 1.01 * size) : 0)));
        return limits;
    }

  private:
    // Of the partial sums of any order or tree, the k-th smallest has at most k + 1 terms. So it is no larger than the
    // sum of the k + 1 largest of one sign.
    SumLimits of_sum(std::span<const double> terms, bool counts_last) {
        sorted_.clear();
        double total = 0;
        double magnitudes = 0;
        double quantum = HUGE_VAL;
        for (const double term : terms) {
            if (term != 0) sorted_.push_back(term);
            total += term;
            magnitudes += std::abs(term);
            quantum = std::min(quantum, quantum_of(term));
        }
        std::ranges::sort(sorted_);
        const double exact_up_to = quantum / unit_roundoff(format_);
        const auto half_step = [&](double size) { return size <= exact_up_to ? 0 : half_step_at(format_, size); };
        SumLimits limits;
        double below = 0;
        double above = 0;
        double last_half = 0;
        for (size_t k = 0, count = sorted_.size(); k < count; ++k) {
            below += std::max(0.0, -sorted_[k]);
            above += std::max(0.0, sorted_[count - 1 - k]);
            if (k == 0 || (k + 1 == count && !counts_last)) continue;
            const double size = k + 1 == count ? std::abs(total) : std::max(below, above);
            if (size + limits.bound > info(format_).max) return {HUGE_VAL};
            limits.bound += half_step(size + limits.bound);
            const double half = half_step(size + std::sqrt(limits.variance));
            limits.variance += half * half / 2;
            if (half > last_half) limits.drift = std::max(limits.drift, lean_at(2 * half));
            last_half = std::max(last_half, half);
        }
        // The additions may be made in fp32, some or all of them before a rounding.
        return limits.moved_by(sum_bound(std::ssize(sorted_), magnitudes, DType::Fp32));
    }

    // What the terms lose in all, if each is added to a sum whose values lie so far apart.
    double lean_at(double step) const {
        constexpr double kRounder = 0x1.8p52;
        double lean = 0;
        for (const double term : sorted_) lean += (term + kRounder * step) - kRounder * step - term;
        return std::abs(lean);
    }

    const PlainSumProblem& problem_;
    DType format_;
    double ranks_;
    std::vector<double> sorted_;
    std::vector<double> scaled_;
};

void fill_stretch(const PlainSumProblem& problem, Range stretch, Expectation& result) {
    const double divisor = problem.mean ? problem.ranks : 1;
    std::vector<float> values(problem.ranks * stretch.size());
    for (int rank = 0; rank < problem.ranks; ++rank) {
        problem.x(rank, problem.rows.begin * problem.hidden + stretch.begin,
                  std::span(values).subspan(rank * stretch.size(), stretch.size()));
    }
    std::vector<double> sent(values.begin(), values.end());
    round_array(problem.format, sent, sent);
    AnyOrder any_order(problem);
    std::vector<double> inputs(problem.ranks);
    std::vector<double> terms(problem.ranks);
    for (int64_t i = 0; i < stretch.size(); ++i) {
        double exact = 0;
        double total = 0;
        for (int rank = 0; rank < problem.ranks; ++rank) {
            exact += inputs[rank] = values[rank * stretch.size() + i];
            total += terms[rank] = sent[rank * stretch.size() + i];
        }
        const SumLimits limits = any_order.of(inputs, terms, total);
        const int64_t at = stretch.begin + i;
        result.exact[at] = exact / divisor;
        result.model[at] = total / divisor;
        result.bound[at] = limits.bound;
        result.drift[at] = limits.drift;
        result.noise[at] = std::sqrt(limits.variance);
    }
}

// Elements with equal sums may have equal terms, and so equal errors.
void count_samples(int64_t row, Expectation& result) {
    const int64_t first = row * result.row_length;
    std::vector<double> sums;
    for (int64_t at = first; at < first + result.row_length; ++at) {
        if (result.noise[at] > 0) sums.push_back(std::abs(result.model[at]));
    }
    result.kin[row] = static_cast<double>(digest(std::as_bytes(std::span(sums))) >> 11);
    std::ranges::sort(sums);
    double pairs = 0;
    for (auto next = sums.begin(); next != sums.end();) {
        const auto end = std::upper_bound(next, sums.end(), *next);
        pairs += std::pow(end - std::exchange(next, end), 2);
    }
    result.freedom[row] = sums.empty() ? 1 : std::pow(sums.size(), 2) / pairs;
}

}  // namespace

Expectation plain_sum(const PlainSumProblem& problem) {
    constexpr int64_t kStretch = 512;
    const int64_t count = problem.rows.size() * problem.hidden;
    Expectation result{.dtype = problem.dtype,
                       .shape = {problem.rows.size(), problem.hidden},
                       .axes = {"row", "column"},
                       .row_length = problem.hidden};
    for (auto* term : {&result.exact, &result.model, &result.bound, &result.drift, &result.noise}) term->resize(count);
    result.freedom = result.kin = std::vector<double>(problem.rows.size());
    parallel_for(ceil_div(count, kStretch), [&](int64_t index) {
        fill_stretch(problem, {index * kStretch, std::min(count, (index + 1) * kStretch)}, result);
    });
    parallel_for(problem.rows.size(), [&](int64_t row) { count_samples(row, result); });
    return result;
}

}  // namespace rankcheck::golden
