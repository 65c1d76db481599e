// How far a right backward pass may lie from the golden. docs/gradients.md derives the terms.
//
// Each gradient is a sum of rows under weights: P for dv, and dS for dq and dk. A line is one such sum.
#pragma once

#include <cfloat>

#include "golden/block_products.h"
#include "golden/scores.h"

namespace rankcheck::golden {

// What the backward pass takes from the forward pass of one query and head, and how wrong that may be.
struct QueryFacts {
    Range keys;
    double q_norm = 0;
    double dout_norm = 0;
    double lse = 0;
    double delta = 0;  // D

    double lse_worst = 0;
    double lse_likely = 0;

    // The error of D, which shifts all of the row's dS.
    double shift_worst = 0;
    double shift_variance = 0;
    double shift_lean = 0;      // the part that other rows may share
    double shift_if_exact = 0;  // what it is if the exact output is rounded
};

// One query and one key that it sees.
struct Pair {
    const QueryFacts& query;
    double k_norm;
    double v_norm;
    double p;
    double dp;
    double tanh;  // of the soft cap, or 0
    double bias;

    double slope() const { return 1 - tanh * tanh; }
    double ds() const { return p * (dp - query.delta) * slope(); }
};

struct WeightError {
    double size;
    double worst;     // infinite where no bound exists
    double variance;  // the next two are parts of it
    double of_fp32;   // from sums that a tensor core cuts toward zero
    double shared;    // with the query's other keys
    double lean;      // what may lie on one side in every term of a line
};

// Sums over a line's terms. Each term counts as much as the row that it weighs.
struct LineTotals {
    double terms = 0;
    double crowded = 0;
    double gain = 0;  // the largest lse_likely
    double largest_worst = 0;

    // These are weighted by the row's norm.
    double size = 0;
    double worst = 0;
    double lean = 0;

    // These are weighted by its square.
    double squared_size = 0;
    double crowded_squared_size = 0;
    double variance = 0;
    double of_fp32 = 0;
    double shared = 0;
    double squared_variance = 0;

    void add(const WeightError& error, double norm, bool is_crowded) {
        const double weight = norm * norm;
        ++terms;
        crowded += is_crowded ? 1 : 0;
        largest_worst = std::max(largest_worst, error.worst);
        size += error.size * norm;
        worst += error.worst * norm;
        lean += error.lean * norm;
        squared_size += error.size * error.size * weight;
        crowded_squared_size += is_crowded ? error.size * error.size * weight : 0;
        variance += error.variance * weight;
        of_fp32 += error.of_fp32 * weight;
        shared += error.shared * weight;
        squared_variance += error.variance * weight * error.variance * weight;
    }

    double crowded_share() const { return squared_size > 0 ? crowded_squared_size / squared_size : 0; }
};

// Sums over a query's keys, for the errors of its forward pass.
struct ForwardTotals {
    double keys = 0;
    double crowded = 0;
    double rounding = 0;         // of e
    double score_weight = 0;     // of w
    double score_variance = 0;   // of P F^2
    double v_norm = 0;           // of P |v|
    double squared_weights = 0;  // of P^2
    double crowded_squared_weights = 0;
    double squared_terms = 0;  // of (P dP)^2
    double worst = 0;          // these three are of D
    double variance = 0;
    double lean = 0;
};

// The errors of single weights. `multiplicity` is a weight's among those of its line.
class WeightErrors {
  public:
    explicit WeightErrors(const AttentionProblem& problem);

    // The type whose steps say which weights are alike.
    DType binned() const { return stored_ == DType::Fp32 ? DType::Bf16 : stored_; }

    // Needs only the query's norms, lse and delta.
    void add_forward(const Pair& pair, float multiplicity, ForwardTotals& totals) const {
        const Doubt score = score_doubt(pair);
        const double p = pair.p;
        const double e = rounding(p, floor_);
        const double w = p * growth(score.worst);
        const double centred = std::abs(pair.dp - pair.query.delta);
        const double either = std::max(centred, std::abs(pair.dp));
        ++totals.keys;
        totals.rounding += e;
        totals.score_weight += w;
        totals.score_variance += p * score.variance;
        totals.v_norm += p * pair.v_norm;
        totals.squared_weights += p * p;
        totals.squared_terms += square(p * either);
        totals.worst += (e + u_ * w) * either + w * centred;
        if (multiplicity == kCrowded || p < kLeastFreeSteps * floor_) {
            ++totals.crowded;
            totals.crowded_squared_weights += multiplicity == kCrowded ? p * p : 0;
            totals.lean += e * either + p * score.common * centred;
        } else {
            totals.variance += multiplicity * (square(e * either) * kThird + square(p * centred) * score.variance);
        }
    }

    // Fills the rest of the query's facts. `out` is a line of the exact forward output.
    void finish_forward(const ForwardTotals& totals, std::span<const double> dout, const ExactSums& out, int64_t line,
                        QueryFacts& query) const;

    WeightError of_probability(const Pair& pair, float multiplicity) const {
        const Doubt score = score_doubt(pair);
        const double p = pair.p;
        const double moved = p * growth(score.worst + pair.query.lse_worst);
        const double e = rounding(p, floor_);
        const bool crowded = multiplicity == kCrowded || p < kLeastFreeSteps * floor_;
        const double alike = crowded ? 0 : multiplicity;
        const double shared = square(p * pair.query.lse_likely);
        const double of_fp32 = alike * p * p * score.variance;
        return {.size = p,
                .worst = is_known(pair, score) ? moved + rounding(p + moved, floor_) : HUGE_VAL,
                .variance = alike * e * e * kThird + of_fp32 + shared,
                .of_fp32 = of_fp32,
                .shared = shared,
                .lean = (crowded ? e + p * score.common : 0) + kLossInPanel * p};
    }

    // In a line of one query, its shift and its lse's error act on all terms as one, and the caller adds them.
    WeightError of_score_gradient(const Pair& pair, float multiplicity, bool one_query) const {
        const QueryFacts& query = pair.query;
        const Doubt score = score_doubt(pair);
        const double size = std::abs(pair.ds());
        const double centred = std::abs(pair.dp - query.delta);
        const double gain = pair.p * pair.slope();  // from dP - D to dS
        const double reach = query.dout_norm * pair.v_norm;
        const double dp_worst = 2 * dp_steps_ * kFp32Roundoff * reach + (reach > 0 ? dp_steps_ * kFp32Smallest : 0);
        const double inner = dp_worst + query.shift_worst;
        const double slope_worst = 2 * std::abs(pair.tanh) * score.worst * inverse_cap_ + slope_rounding_;
        const double eta = growth(score.worst + query.lse_worst);
        const double moved = eta * size + (1 + eta) * (gain * inner + pair.p * slope_worst * (centred + inner));
        const bool flushed = pair.p < 4 * FLT_MIN;
        const double e = flushed ? size : rounding(size, ds_floor_);
        const bool crowded = multiplicity == kCrowded || size < kLeastFreeSteps * ds_floor_ || flushed;
        const double of_slope = 4 * square(pair.tanh * inverse_cap_) * score.variance + square(slope_rounding_);
        const double of_fp32 =
            std::max(1.0F, multiplicity) * (size * size * score.variance + square(pair.p * centred) * of_slope +
                                            square(gain * kFp32Roundoff * reach) * dp_steps_);
        const double shared = one_query ? 0 : gain * gain * query.shift_variance + square(size * query.lse_likely);
        const double alike = multiplicity == kCrowded
                                 ? size * score.common + gain * dp_worst / 4 + pair.p * centred * slope_worst / 2
                                 : 0;
        const bool bounded = is_known(pair, score) && size + moved < largest_ds_ && reach < FLT_MAX;
        return {.size = size,
                .worst = bounded ? moved + (flushed ? size + moved : rounding(size + moved, ds_floor_)) : HUGE_VAL,
                .variance = (crowded ? 0 : multiplicity * e * e * kThird) + of_fp32 + shared,
                .of_fp32 = of_fp32,
                .shared = shared,
                .lean = (crowded ? e : 0) + alike + (one_query ? 0 : gain * query.shift_lean) + kLossInPanel * size};
    }

  private:
    static constexpr double kThird = 1.0 / 3;
    // A weight that is fewer half steps from zero is more often rounded down than up.
    static constexpr double kLeastFreeSteps = 4;
    // Partial sums are seen between panels, and a tensor core also cuts those within one.
    static constexpr double kLossInPanel = (0.625 * kPanel + 4) * kFp32Roundoff;

    struct Doubt {
        double worst;     // E
        double variance;  // F^2
        double common;    // G
    };

    static double square(double x) { return x * x; }
    // At least exp(x) - 1, up to x = 1.
    static double growth(double x) { return x < 1 ? x * (1 + x) : 2; }
    double rounding(double size, double floor) const { return std::min(size, std::max(u_ * size, floor)); }

    static bool is_known(const Pair& pair, const Doubt& score) {
        return score.worst + pair.query.lse_worst < 1 || pair.p == 0 || pair.query.dout_norm == 0;
    }

    Doubt score_doubt(const Pair& pair) const {
        constexpr double kUnderflow = 750;  // a key that lies so far below the lse has no weight, whatever its error
        const double reach = scale_ * pair.query.q_norm * pair.k_norm + std::abs(pair.query.lse) + 1;
        const double step = kFp32Roundoff * (reach + std::min(std::abs(pair.bias), reach + kUnderflow));
        const double declared = fast_exp_ + fast_tanh_ * std::abs(pair.tanh);
        const double summed = 2 * score_steps_ * step + 4 * cap_rounding_;
        return {summed + declared, score_steps_ * step * step + square(cap_rounding_) + declared * declared / 2,
                summed / 4 + declared};
    }

    const AttentionProblem& problem_;
    DType stored_;  // of P and dS
    double u_;
    double floor_;
    double scale_;
    double ds_floor_;
    double largest_ds_;
    double score_steps_;
    double dp_steps_;
    double inverse_cap_;
    double cap_rounding_;
    double slope_rounding_;
    double fast_exp_;
    double fast_tanh_;
};

// The sums of one channel of a line, before `scale`.
struct GradientSums {
    double golden;
    double range;  // of its partial sums
    double worst;
    double variance;
    double lean;
    double shift_variance = 0;  // from the one query of a line of dq
};

// What the channels of a line have in common.
struct GradientLine {
    LineTotals totals;
    double scale;
    double likeness;  // of the rows that it weighs
    int64_t heads;    // whose terms it adds
    int64_t length;   // the terms of one head, seen or not
    int64_t extent;   // from its first term to its last
};

struct GradientResults {
    std::span<double> exact;
    RowErrors errors;
    double& freedom;
};

// The most that adding up a line may lose of each term, in any order. GradientSums::worst includes it.
double sum_worst(const Arithmetic& arithmetic, const GradientLine& line);

void finish_gradient(const Arithmetic& arithmetic, const GradientLine& line, std::span<const GradientSums> sums,
                     const GradientResults& results);

// The drift that covers an error which many lines have in common, if it has this share of their variance.
inline double drift_of_shared(double share, double noise) {
    constexpr double kDeviations = 4;
    return kDeviations * std::sqrt(std::min(1.0, share)) * noise;
}

}  // namespace rankcheck::golden
