// From a row's sums over its keys to its bound, drift and noise. The symbols are those of docs/verdict.md.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "golden/attention_row.h"
#include "golden/flushing.h"
#include "golden/scores.h"

namespace rankcheck::golden {
namespace {

// Whether the scores' errors are small enough for their effect to be linear, as the noise takes it to be. The worst
// error of fp32 is many times its typical one, and that of one declared rounding is not.
bool scores_are_known(const Arithmetic& arithmetic, const RowTotals& totals) {
    return totals.score_weight < (arithmetic.rounds_scores() && !arithmetic.replay ? 1 : 8);
}

// The factors that all the channels of a row share.
struct RowFactors {
    RowFactors(const Arithmetic& arithmetic, const RowTotals& totals)
        : additions((totals.keys + 16) * 4 * sum_roundoff(arithmetic)),
          truncation(truncation_loss(totals.keys, totals.crowded, sum_roundoff(arithmetic))),
          underflow((totals.keys + 1) * kFp32Smallest),
          row_sum_variance(totals.keys * kFp32Roundoff * kFp32Roundoff / 3),
          lost_row_sum(totals.lost_row_sum) {
        const double least_sum =
            1 / (1 + totals.score_weight) - totals.rounding_weight - (totals.keys + 16) * 2 * kFp32Roundoff;
        if (least_sum > 0 && scores_are_known(arithmetic, totals)) over_least_sum = 1 / least_sum;
    }

    double additions;
    double truncation;
    double underflow;
    double row_sum_variance;
    double lost_row_sum;
    double over_least_sum = 0;  // 0 where there is no bound
};

void finish_channel(const Arithmetic& arithmetic, const RowFactors& row, const ChannelSums& sums,
                    const RowErrors& errors, size_t channel) {
    const double g = std::abs(sums.golden);
    const double underflow = sums.mass > 0 ? row.underflow : 0;
    const bool bounded = row.over_least_sum > 0 && !sums.may_overflow;
    double bound = bounded ? (sums.bound + row.additions * sums.mass + underflow) * row.over_least_sum : HUGE_VAL;
    // A tensor core cuts each score toward zero, so a key's error is much the same for like queries, and does not
    // average out over the rows.
    double drift = sums.drift + std::sqrt(sums.summed_variance) + row.truncation * sums.largest_partial_sum +
                   row.lost_row_sum * g + underflow;
    double variance = sums.variance + row.row_sum_variance * g * g;
    if (arithmetic.partials && sums.mass > 0) {
        const double u = unit_roundoff(*arithmetic.partials);
        const double floor = underflow_error(arithmetic, *arithmetic.partials);
        // Where the values have one sign, like rows have the same parts, and round them the same way.
        const double shared = g * g / sums.mass;
        const double rest = std::sqrt(std::max(0.0, std::pow(sums.largest_partial_sum, 2) - shared * shared));
        bound += u * (sums.mass + bound) + floor;
        drift += u * shared + floor;
        variance += (u * rest) * (u * rest) / 3;
    }
    errors.bound[channel] = bound;
    errors.drift[channel] = drift;
    errors.noise[channel] = std::sqrt(variance) + 4 * kFp32Roundoff * sums.mass;
}

void finish_lse(const Arithmetic& arithmetic, const RowTotals& totals, const RowFacts& row, const RowErrors& errors) {
    const double n = totals.keys;
    // The largest relative change of the row sum, beyond what wrong scores do.
    const double change = (totals.rounding_weight + (n + 16) * 4 * kFp32Roundoff) * (1 + totals.score_weight);
    if (!(change < 1) || !scores_are_known(arithmetic, totals)) {
        errors.bound[0] = HUGE_VAL;
        return;
    }
    // A kernel may merge partial results through their lse: those of some splits, and one for each tile of 64 keys.
    // Each merge takes a logarithm and rounds a sum. The 8 more roundings are for the last logarithm and its base.
    const double merges = std::min(n, 16 + n / 64);
    const double logarithms = (merges + 8) * kFp32Roundoff * (std::abs(row.top_score) + row.log_sum + 8);
    const double deviation = std::sqrt(totals.rounding_variance + n * kFp32Roundoff * kFp32Roundoff / 3);
    const double of_scores = std::log1p(totals.score_weight);
    // Unlike in the output, no value gives a row's errors a random sign. Rows with like probabilities may all err
    // the same way, so the drift includes four deviations of the noise, and the scores' errors in full.
    const double one_sided = totals.crowded_rounding + truncation_loss(totals.keys, totals.crowded, kFp32Roundoff) +
                             totals.lost_row_sum + 4 * deviation;
    errors.bound[0] = of_scores - std::log1p(-change) + 2 * logarithms;
    errors.drift[0] = of_scores + one_sided / (1 - change) + logarithms;
    errors.noise[0] = deviation / (1 - change);
}

// A row's channels share their probabilities. Their errors are alike as far as the head's values are, as far as this
// row's values agree in sign beyond chance, and as far as a few keys make most of its noise.
double freedom_of(const RowTotals& totals, std::span<const ChannelSums> sums, double likeness) {
    constexpr double kUniformBesideNormal = 0.4;  // the variance of the square of each
    // However few the keys, their roundings are bounded, and give a mean square of at most 3. The limit for 24 degrees
    // of freedom is above that.
    constexpr double kMostOfFewKeys = 1.0 / 24;
    double one_signed = 0;
    for (const ChannelSums& each : sums) one_signed += each.mass > 0 ? std::pow(each.golden / each.mass, 2) : 1;
    const double by_chance = std::numbers::pi / 2 * totals.squared_probability;
    const double agreeing = std::max(0.0, one_signed / static_cast<double>(sums.size()) - by_chance);
    const double few_keys = totals.variance > 0 ? totals.squared_variance / totals.variance / totals.variance : 1;
    return std::max(1.0, 1 / (likeness + agreeing + std::min(kUniformBesideNormal * few_keys, kMostOfFewKeys)));
}

}  // namespace

bool crowds_blur(std::span<const ChannelSums> sums) {
    double drift = 0;
    double answer = 0;
    for (const ChannelSums& each : sums) {
        drift += each.mass > 0 ? each.drift / each.mass : 0;
        answer += each.mass > 0 ? std::abs(each.golden) / each.mass : 0;
    }
    return 16 * drift > answer;
}

void finish_errors(const AttentionProblem& problem, const RowTotals& totals, std::span<const ChannelSums> sums,
                   const RowFacts& row, const RowResults& results) {
    const RowFactors factors(problem.arithmetic, totals);
    for (size_t d = 0; d < sums.size(); ++d) finish_channel(problem.arithmetic, factors, sums[d], results.errors, d);
    results.freedom[0] = freedom_of(totals, sums, row.likeness);
    if (!results.lse.empty()) finish_lse(problem.arithmetic, totals, row, results.lse_errors);
}

}  // namespace rankcheck::golden
