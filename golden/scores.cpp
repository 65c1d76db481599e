#include "golden/scores.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "golden/flushing.h"

namespace rankcheck::golden {
namespace {

constexpr double kTf32Cut = 0x1p-10;

void allow_rounding(ScoreError& error, double most) {
    error.worst += most;
    error.common += most;
    error.variance += most * most / 3;
}

// A rounding for each channel, of up to `roundoff` of its product, plus `floor` times |k|, plus `least`.
void allow_in_channels(ScoreError& error, const AttentionRow& row, const VisibleKey& key, double roundoff, double floor,
                       double least) {
    const double gain = roundoff * std::abs(row.scale);
    double sum = 0;
    double squares = 0;
#pragma omp simd reduction(+ : sum, squares)
    for (size_t d = 0; d < row.q.size(); ++d) {
        const double most = (gain * std::abs(row.q[d]) + floor) * std::abs(key.k[d]) + least;
        sum += most;
        squares += most * most;
    }
    error.worst += sum;
    error.common += sum;
    error.variance += squares / 3;
}

// The roundings that a replay takes the place of.
void allow_unknown_roundings(const AttentionProblem& problem, const AttentionRow& row, const VisibleKey& key,
                             double size, ScoreError& error) {
    const Arithmetic& arithmetic = problem.arithmetic;
    if (arithmetic.scores != DType::Fp32) {
        // Stored after the product, after scaling, and after the mask.
        const double product = problem.softcap > 0 ? std::min(size, problem.softcap) : std::abs(key.score - key.bias);
        for (const double stored : {product, product, std::abs(key.score)}) {
            allow_rounding(
                error, unit_roundoff(arithmetic.scores) * stored + 2 * underflow_error(arithmetic, arithmetic.scores));
        }
    }
    if (arithmetic.scaled_q) {
        allow_in_channels(error, row, key, unit_roundoff(problem.dtype), underflow_error(arithmetic, problem.dtype), 0);
    }
}

// The score that a kernel stores if its fp32 product is this. Each fp32 step between two roundings errs by `lean`.
double stored_score(const AttentionProblem& problem, double scale, double product, double bias, double lean) {
    const Replay& replay = *problem.arithmetic.replay;
    const auto stored = [&](double value, bool rounds) {
        return rounds ? round_to(problem.arithmetic.scores, value + lean * std::abs(value)) : value;
    };
    const double base = replay.scores_in_base_2 ? std::numbers::log2e : 1;
    double score = replay.rounds_product ? round_to(problem.arithmetic.scores, product) : product;
    score = stored(score * scale * base, replay.rounds_scaled) / base;
    if (problem.softcap > 0) {
        score = stored(std::tanh(stored(score / problem.softcap, replay.rounds_scaled)), replay.rounds_scaled);
        score = stored(score * problem.softcap, replay.rounds_scaled);
    }
    // The sum of two stored values is exact in fp32 wherever it could be a tie.
    if (replay.rounds_scaled) {
        return replay.rounds_masked ? round_to(problem.arithmetic.scores, score + bias) : score + bias;
    }
    return stored(score + bias, replay.rounds_masked);
}

}  // namespace

ScoreError score_error(const AttentionProblem& problem, const AttentionRow& row, const VisibleKey& key) {
    const Arithmetic& arithmetic = problem.arithmetic;
    const auto operations = static_cast<double>(problem.head_dim + 8);
    const double reach = std::abs(row.scale) * row.q_norm * key.norm;
    const double size = reach + std::abs(key.bias) + std::abs(row.top_score) + 1;
    const double step = kFp32Roundoff * size + (arithmetic.fp8_sums ? sum_roundoff(arithmetic) / 2 * reach : 0);
    // A tanh made from exp is good to a few steps of 1, however small its result.
    const double cap = 2 * kFp32Roundoff * problem.softcap;
    ScoreError error{operations * 2 * step + 4 * cap, operations * step * step + cap * cap, 0};
    const double unbiased = std::abs(key.score - key.bias);
    if (arithmetic.fast_exp) {
        error.worst += kFastExpError;
        error.variance += kFastExpError * kFastExpError / 2;
    }
    error.common = std::max(error.worst / 4, std::sqrt(error.variance)) + (arithmetic.fast_exp ? kFastExpError : 0);
    if (arithmetic.tf32) {
        allow_in_channels(error, row, key, 2 * kTf32Cut, 0, 0);
        error.variance += std::pow(kTf32Cut * unbiased, 2);
    }
    error.summed = error.variance;

    if (arithmetic.fast_tanh && problem.softcap > 0) allow_rounding(error, kFastTanhError * unbiased);
    if (const std::optional<DType> type = arithmetic.products) {
        allow_in_channels(error, row, key, unit_roundoff(*type), 0,
                          std::abs(row.scale) * underflow_error(arithmetic, *type));
    }
    if (!arithmetic.replay) allow_unknown_roundings(problem, row, key, size, error);
    if (key.likely_flip > 0) allow_rounding(error, std::expm1(key.likely_flip));
    error.worst += std::max(0.0, key.possible_flip - key.likely_flip);
    if (arithmetic.flush_subnormals) {
        const double lost = std::abs(row.scale) * flushed_products(row.q, key.k, problem.dtype);
        error = {error.worst + lost, error.variance + lost * lost, error.common + lost, error.summed + lost * lost};
    }
    return error;
}

std::vector<float> replay_query(const AttentionProblem& problem, std::span<float> q, double& scale) {
    if (!problem.arithmetic.replay) return {};
    const Replay& replay = *problem.arithmetic.replay;
    if (replay.scale == Replay::Scale::Rounded) scale = round_to(problem.dtype, scale);
    if (replay.scale == Replay::Scale::RoundedDivisor && scale != 0) scale = 1 / round_to(problem.dtype, 1 / scale);
    if (!replay.scales_q) return {};
    const double base = replay.q_in_base_2 ? std::numbers::log2e : 1;
    // The factor and the product are each rounded to fp32, the factor perhaps twice.
    const double doubt = 4 * kFp32Roundoff;
    std::vector<float> flips(q.size());
    for (size_t d = 0; d < q.size(); ++d) {
        const double scaled = q[d] * scale * base;
        q[d] = static_cast<float>(round_to(problem.dtype, scaled));
        flips[d] = static_cast<float>(
            std::abs(round_to(problem.dtype, scaled * (1 + doubt)) - round_to(problem.dtype, scaled * (1 - doubt))));
    }
    scale = 1 / base;
    return std::ranges::max(flips) > 0 ? flips : std::vector<float>();
}

void replay_score(const AttentionProblem& problem, const AttentionRow& row, double product,
                  std::span<const float> q_flips, VisibleKey& key) {
    double moved = 0;
    for (size_t d = 0; d < q_flips.size(); ++d) moved += q_flips[d] * std::abs(key.k[d]);
    if (problem.arithmetic.scores == DType::Fp32) {
        key.possible_flip = key.likely_flip = moved * std::abs(row.scale);
        return;
    }
    key.score = stored_score(problem, row.scale, product, key.bias, 0);
    const auto flip_within = [&](double error) {
        const double lean = 4 * kFp32Roundoff;
        const double toward = std::copysign(error + moved, row.scale);
        const double high = stored_score(problem, row.scale, product + toward, key.bias, lean);
        const double low = stored_score(problem, row.scale, product - toward, key.bias, -lean);
        return high == low ? 0 : std::max(high - key.score, key.score - low);
    };
    const auto operations = static_cast<double>(problem.head_dim + 8);
    const double step = kFp32Roundoff * row.q_norm * key.norm;
    key.possible_flip = flip_within(2 * operations * step);
    if (key.possible_flip > 0) key.likely_flip = flip_within(std::sqrt(operations) * step);
}

}  // namespace rankcheck::golden
