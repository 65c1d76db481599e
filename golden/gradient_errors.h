// How far a right backward pass may lie from the golden. docs/gradients.md derives the terms.
//
// Each gradient is a sum of rows under weights: P for dv, and dS for dq and dk. A line is one such sum.
#pragma once

#include <cfloat>

#include "golden/block_products.h"
#include "golden/scores.h"

namespace rankcheck::golden {

// What the backward pass takes from the forward pass of one query and head, and how wrong that may be. T is a number,
// or a vector with one for each of several queries.
template <class T>
struct QueryFactsOf {
    T first_key{};  // it sees none outside these
    T end_key{};
    T q_norm{};
    T dout_norm{};
    T lse{};
    T delta{};  // D

    T lse_worst{};
    T lse_likely{};

    // The error of D, which shifts all of the row's dS.
    T shift_worst{};
    T shift_variance{};
    T shift_lean{};      // the part that other rows may share
    T shift_if_exact{};  // what it is if the exact output is rounded

    static constexpr auto fields() {
        using F = QueryFactsOf;
        return std::array{&F::first_key,   &F::end_key,        &F::q_norm,     &F::dout_norm,
                          &F::lse,         &F::delta,          &F::lse_worst,  &F::lse_likely,
                          &F::shift_worst, &F::shift_variance, &F::shift_lean, &F::shift_if_exact};
    }
};

struct QueryFacts : QueryFactsOf<double> {
    Range keys() const { return {static_cast<int64_t>(first_key), static_cast<int64_t>(end_key)}; }
};

// Sums over a line's terms. Each term counts as much as the row that it weighs.
struct LineTotals {
    double terms = 0;
    double crowded = 0;
    double gain = 0;  // the largest lse_likely
    double largest_worst = 0;
    int64_t extent = 0;  // from its first term to its last

    // These are weighted by the row's norm.
    double size = 0;
    double worst = 0;

    // These are weighted by its square.
    double squared_size = 0;
    double crowded_squared_size = 0;
    double variance = 0;
    double of_fp32 = 0;
    double shared = 0;
    double squared_variance = 0;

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

// The steps and floors that the errors of single weights are made from.
struct WeightSteps {
    explicit WeightSteps(const AttentionProblem& problem);

    // The type whose steps say which weights are alike.
    DType binned() const { return stored == DType::Fp32 ? DType::Bf16 : stored; }

    DType stored;  // of P and dS
    double u;
    double floor;
    double scale;
    double descaling;  // a kernel may scale dS before it rounds it
    double ds_floor;
    double largest_ds;
    double score_steps;
    double dp_steps;
    double inverse_cap;
    double cap_rounding;
    double slope_rounding;
    double fast_exp;
    double fast_tanh;
};

// Fills the facts that follow delta. `out` has a line of the exact forward output.
void finish_forward(const AttentionProblem& problem, const ForwardTotals& totals, std::span<const double> dout,
                    const ExactSums& out, int64_t line, QueryFacts& query);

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
