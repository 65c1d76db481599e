// One query of one head: what the attention golden works out, and hands to its error model.
#pragma once

#include <span>
#include <vector>

#include "golden/attention.h"

namespace rankcheck::golden {

struct VisibleKey {
    const float* k;
    const float* v;
    double norm;  // of k
    double bias;
    double score;        // scaled, capped and biased
    double probability;  // exact
};

struct AttentionRow {
    std::span<const float> q;
    std::vector<VisibleKey> keys;
    double top_score = 0;
    double log_sum = 0;  // log of the sum of exp(score - top_score)
    std::span<double> out;
};

struct RowErrors {
    std::span<double> bound;
    std::span<double> drift;
    std::span<double> noise;
};

// Fills the error terms of a row that sees at least one key. docs/verdict.md derives them.
void attention_errors(const AttentionProblem& problem, const AttentionRow& row, const RowErrors& errors);

}  // namespace rankcheck::golden
