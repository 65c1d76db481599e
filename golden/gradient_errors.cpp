#include "golden/gradient_errors.h"

namespace rankcheck::golden {
namespace {

constexpr double kEps = kFp32Roundoff;

double share_of(double part, double whole) {
    return whole > 0 ? part / whole : 0;
}

double half_least_step(DType type) {
    return smallest_subnormal(type) / 2;
}

// How often a running sum over `extent` terms is rounded. Kernels take smaller tiles for short sequences.
double roundings_of_running_sum(const Arithmetic& arithmetic, int64_t length, int64_t extent) {
    constexpr int64_t kMostShortSteps = 12;
    constexpr int64_t kShortestStep = 32;
    const int64_t every = arithmetic.accumulate_every;
    return static_cast<double>(
        ceil_div(extent, std::clamp(length / kMostShortSteps, std::min(kShortestStep, every), every)));
}

// The declared roundings of a line's parts and of its running sum.
struct NarrowSums {
    NarrowSums(const Arithmetic& arithmetic, const GradientLine& line) {
        constexpr double kMostParts = 64;  // that may all underflow
        const double terms = line.totals.terms;
        for (const std::optional<DType>& type :
             {arithmetic.partials, line.heads > 1 ? arithmetic.head_gradients : std::nullopt}) {
            if (type) add(*type, 1, std::min(terms, kMostParts));
        }
        if (!arithmetic.gradient_sums) return;
        const double steps = std::min(terms, roundings_of_running_sum(arithmetic, line.length, line.totals.extent) +
                                                 static_cast<double>(line.heads));
        add(*arithmetic.gradient_sums, steps, steps);
        lean = steps * unit_roundoff(*arithmetic.gradient_sums) / 2;
    }

    // No term passes through more than `depth` of these `count` roundings.
    void add(DType type, double depth, double count) {
        const double u = unit_roundoff(type);
        worst += depth * u;
        variance += depth * u * u / 3;
        underflow += count * half_least_step(type);
        largest = std::min(largest, info(type).max);
    }

    double worst = 0;     // relative to the sum of the terms' sizes
    double variance = 0;  // relative to the square of the largest partial sum
    double lean = 0;      // of a sum whose steps are all equal
    double underflow = 0;
    double largest = FLT_MAX;
};

}  // namespace

WeightSteps::WeightSteps(const AttentionProblem& problem)
    : stored(problem.arithmetic.probabilities.value_or(problem.dtype)),
      u(unit_roundoff(stored)),
      floor(std::max<double>(half_least_step(stored), FLT_MIN)),
      scale(std::abs(problem.scale)),
      descaling(scale > 0 && scale < 1 ? 1 / scale : 1),
      ds_floor(floor * descaling),
      largest_ds(info(stored).max / std::max(1.0, scale)),
      score_steps(static_cast<double>(problem.head_dim + 8)),
      dp_steps(static_cast<double>(problem.value_dim() + 8)),
      inverse_cap(problem.softcap > 0 ? 1 / problem.softcap : 0),
      cap_rounding(2 * kEps * problem.softcap),
      slope_rounding(problem.softcap > 0 ? 4 * kEps : 0),
      fast_exp(problem.arithmetic.fast_exp ? kFastExpError : 0),
      fast_tanh(problem.arithmetic.fast_tanh ? kFastTanhError * problem.softcap : 0) {}

void finish_forward(const AttentionProblem& problem, const ForwardTotals& totals, std::span<const double> dout,
                    const ExactSums& out, int64_t line, QueryFacts& query) {
    const Arithmetic& declared = problem.arithmetic;
    const double dp_steps = WeightSteps(problem).dp_steps;
    const double n = totals.keys;
    const double additions = 4 * (n + 16) * kEps;
    const double merges = std::min(n, 16 + n / 64) + 8;
    const double logarithm = kEps * (std::abs(query.lse) + 2 * std::log(n + 1) + 8);
    query.lse_worst = totals.score_weight + additions + 2 * merges * logarithm;
    query.lse_likely =
        std::sqrt(totals.score_variance + n * kEps * kEps + merges * logarithm * logarithm) + totals.crowded * kEps;

    const double out_u = unit_roundoff(problem.dtype) * (declared.truncated_output ? 2 : 1);
    const double out_floor = half_least_step(problem.dtype) * (declared.truncated_output ? 2 : 1);
    double of_out = 0;  // these three: sums over the channels, of dout times the output's rounding, size and range
    double squares_of_out = 0;
    double squares = 0;
    double squared_ranges = 0;
    for (int64_t d = 0; d < std::ssize(dout); ++d) {
        const double exact = out.at(line, d);
        const double most = std::abs(dout[d]) * (totals.v_norm > 0 ? std::max(out_u * std::abs(exact), out_floor) : 0);
        of_out += most;
        squares_of_out += most * most;
        squares += square(dout[d] * exact);
        squared_ranges += square(dout[d] * out.range(line, d));
        query.shift_if_exact += dout[d] * (round_to(problem.dtype, exact) - exact);
    }
    const double part_u = declared.partials ? unit_roundoff(*declared.partials) : 0;
    const double sum_u = declared.accumulator != DType::Fp32 ? unit_roundoff(declared.accumulator) : 0;
    const double steps =
        2 * std::min(n, static_cast<double>(ceil_div(query.keys().size(), declared.accumulate_every) + 1));
    const double reach = query.dout_norm * totals.v_norm;  // no sum of |dout| P |v| is larger
    const double truncation = truncation_loss(n, totals.crowded, kEps);
    // A few roundings of the forward pass, each of them small, compound by less than this.
    const double compounding = std::exp(2 * (totals.score_weight + totals.rounding + steps * sum_u) + out_u);

    query.shift_worst = of_out + compounding * (totals.worst + query.lse_worst * std::abs(query.delta) +
                                                (additions + 2 * dp_steps * kEps + part_u + steps * sum_u +
                                                 out_u * (totals.rounding + totals.score_weight)) *
                                                    reach);
    query.shift_variance =
        totals.variance + square(query.lse_likely * query.delta) + squares_of_out / 3 + square(truncation) * squares +
        (dp_steps + 16) * square(kEps * reach) +
        (part_u * part_u + steps * sum_u * sum_u) / 3 * std::max(squared_ranges, totals.squared_terms);
    // The tensor cores cut dP and the output toward zero, and D is summed without them.
    const double toward_zero = truncation + 1.25 * dp_steps * kEps + (declared.truncated_output ? out_u : 0);
    query.shift_lean =
        totals.lean + (toward_zero + steps * sum_u * totals.crowded / std::max(n, 1.0)) * std::abs(query.delta);
}

void finish_gradient(const Arithmetic& arithmetic, const GradientLine& line, std::span<const GradientSums> sums,
                     const GradientResults& results) {
    const LineTotals& totals = line.totals;
    const NarrowSums narrow(arithmetic, line);
    const double scale = std::abs(line.scale);
    const bool bounded = totals.largest_worst < HUGE_VAL && totals.size * std::max(1.0, scale) < FLT_MAX;
    const double truncation = truncation_loss(totals.terms, totals.crowded, kEps);
    const double size_over_worst = share_of(totals.size, totals.worst);
    const double size_over_variance = share_of(totals.squared_size, totals.variance);
    const double of_fp32 = std::sqrt(share_of(totals.of_fp32, totals.variance));
    double shifted = 0;
    for (size_t d = 0; d < sums.size(); ++d) {
        const GradientSums& own = sums[d];
        results.exact[d] = line.scale * own.golden;
        if (!bounded || scale * own.range >= narrow.largest) {
            results.errors.bound[d] = HUGE_VAL;
            continue;
        }
        const double g = std::abs(own.golden);
        const double underflow =
            own.worst > 0 && scale > 0 ? (totals.terms + 1) * kFp32Smallest * (1 + scale) + narrow.underflow : 0;
        const double mass = std::max(own.range, own.worst * size_over_worst);
        const double of_parts = narrow.variance * std::max(own.range * own.range, own.variance * size_over_variance);
        const double variance = own.variance + own.shift_variance + of_parts;
        const double deviation = std::sqrt(own.variance);
        const double drift = own.lean + (truncation + narrow.lean * std::pow(share_of(g, mass), 2)) * own.range +
                             totals.gain * g + of_fp32 * deviation +
                             drift_of_shared(share_of(totals.shared, totals.variance), deviation);
        results.errors.bound[d] = scale * own.worst + underflow;
        results.errors.drift[d] = scale * drift + underflow;
        results.errors.noise[d] = scale * std::sqrt(variance);
        shifted += share_of(own.shift_variance, variance) / static_cast<double>(sums.size());
    }
    const double few_terms = share_of(share_of(totals.squared_variance, totals.variance), totals.variance);
    results.freedom = std::max(1.0, 1 / (line.likeness + shifted + few_terms));
}

double sum_worst(const Arithmetic& arithmetic, const GradientLine& line) {
    return std::expm1(4 * (line.totals.terms + 16) * kEps + NarrowSums(arithmetic, line).worst);
}

}  // namespace rankcheck::golden
