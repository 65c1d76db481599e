#include "check/replay.h"

#include <cmath>

#include "core/statistics.h"
#include "judge/bound_gate.h"
#include "judge/noise_tests.h"

namespace rankcheck {
namespace {

// The mean of z squared in a right row is seldom above this.
constexpr double kUsualSpread = 0.6;

// A way that leaves under this share of the squared error is the kernel's, whatever else is wrong with it.
constexpr double kUnmistakableShare = 0.25;
constexpr double kLargestShare = 0.9;

std::vector<double> squared_distances(const Expectation& golden, const std::vector<double>& actual) {
    std::vector<double> sums(golden.shape[0]);
    for (size_t i = 0; i < actual.size(); ++i) sums[i / golden.row_length] += std::pow(actual[i] - golden.exact[i], 2);
    return sums;
}

std::optional<ReplayChoice> nearest_way(const SampledOutput& rows, const golden::Arithmetic& declared,
                                        const std::vector<ReplayChoice>& ways) {
    if (!rows.sample) return std::nullopt;
    const std::vector<double> plain =
        squared_distances(rows.sample->expect(without_rounded_scores(declared), true), rows.actual);
    golden::Arithmetic arithmetic = declared;
    std::optional<ReplayChoice> best;
    std::vector<double> best_shares;
    double least = HUGE_VAL;
    for (const ReplayChoice& choice : ways) {
        arithmetic.replay = choice.replay;
        std::vector<double> shares = squared_distances(rows.sample->expect(arithmetic, true), rows.actual);
        // The sum of logarithms lets every row tell two ways apart, and no one wrong row decide.
        double score = 0;
        for (size_t row = 0; row < shares.size(); ++row) {
            shares[row] = shares[row] > 0 && plain[row] > 0 ? shares[row] / plain[row] : plain[row] > 0 ? 1e-6 : 1;
            score += std::log(shares[row]);
        }
        if (score < least) std::tie(least, best, best_shares) = std::tuple(score, choice, shares);
    }
    if (!best || percentile(best_shares, 0.5) > kLargestShare) return std::nullopt;
    if (percentile(best_shares, 0.5) < kUnmistakableShare) return best;
    arithmetic.replay = best->replay;
    const std::vector<float> spreads = test_noise(rows.sample->expect(arithmetic, false), rows.actual).row_spreads;
    return percentile({spreads.begin(), spreads.end()}, 0.5) <= kUsualSpread ? best : std::nullopt;
}

}  // namespace

golden::Arithmetic without_rounded_scores(golden::Arithmetic declared) {
    declared.scaled_q = false;
    declared.scores = DType::Fp32;
    return declared;
}

std::optional<ReplayChoice> recognise_replay(const SampledOutput& rows, const golden::Arithmetic& declared) {
    return nearest_way(rows, declared, replay_choices(declared));
}

// Two ways may differ in so few scores that a sample holds none of them. The rows that then fail under one rule it
// out, and every other under which they fail too.
std::optional<ReplayedGolden> replay_declaration(const JudgedOutput& output, const SampledOutput& rows) {
    constexpr int kMostWaysTried = 4;
    const golden::Arithmetic& declared = output.plan.arithmetic();
    std::vector<ReplayChoice> ways = replay_choices(declared);
    std::optional<ReplayedGolden> best;
    size_t fewest_wrong = SIZE_MAX;
    golden::Arithmetic arithmetic = declared;
    for (int tries = 0; tries < kMostWaysTried; ++tries) {
        const std::optional<ReplayChoice> choice = nearest_way(rows, declared, ways);
        if (!choice) break;
        arithmetic.replay = choice->replay;
        ReplayedGolden tried{output.plan.expect(output.inputs, output.rank, arithmetic), choice->text};
        const Expectation& first = tried.golden.at(kMainOutput);
        if (limit_ratios(first, output.actual).largest() <= 1) return tried;
        const SampledOutput worst = sample_worst({output.plan, output.inputs, output.rank, first, output.actual});
        if (const size_t wrong = wrong_elements(first, output.actual).size(); wrong < fewest_wrong) {
            std::tie(fewest_wrong, best) = std::pair(wrong, std::move(tried));
        }
        std::erase_if(ways, [&](const ReplayChoice& way) {
            arithmetic.replay = way.replay;
            return way.replay == choice->replay || !worst.sample ||
                   limit_ratios(worst.sample->expect(arithmetic, false), worst.actual).largest() > 1;
        });
    }
    return best;
}

}  // namespace rankcheck
