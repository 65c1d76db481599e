// How far a kernel's scores may lie from the golden's. The symbols are those of docs/verdict.md.
#pragma once

#include "golden/attention_row.h"

namespace rankcheck::golden {

constexpr double kFastTanhError = 0x1p-11;  // relative, from the PTX description of tanh.approx.f32
constexpr double kFastExpError = 9e-5;      // relative, of FlashAttention-4's cubic

// The most that a matrix product cuts from an addend, as a fraction of the largest.
inline double sum_roundoff(const Arithmetic& arithmetic) {
    return arithmetic.fp8_sums ? 0x1p-13 : kFp32Roundoff;
}

struct ScoreError {
    double worst;     // E
    double variance;  // F^2
    double common;    // G: the part that may be the same for equal keys
    double summed;    // the part of F^2 that errs toward zero, and so is much the same for like queries
};

ScoreError score_error(const AttentionProblem& problem, const AttentionRow& row, const VisibleKey& key);

// Under a replay, rounds q and `scale` as the kernel does. Returns how far each channel
// moves if a near tie goes the other way, or nothing if none is near one.
std::vector<float> replay_query(const AttentionProblem& problem, std::span<float> q, double& scale);

// Gives the key the score that the kernel stores, and its flips. `product` is q . k.
void replay_score(const AttentionProblem& problem, const AttentionRow& row, double product,
                  std::span<const float> q_flips, VisibleKey& key);

}  // namespace rankcheck::golden
