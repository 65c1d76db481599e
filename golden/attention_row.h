// One query of one head: what the attention golden works out, and hands to its error model.
#pragma once

#include <span>
#include <vector>

#include "golden/attention.h"

namespace rankcheck::golden {

inline double square(double x) {
    return x * x;
}

struct KvHead {
    std::vector<float> k;      // [kv_len, head_dim]
    std::vector<float> v;      // [kv_len, value_dim]
    std::vector<float> zeros;  // a sink's k and v
    std::vector<double> k_norms;
    double likeness = 0;  // the mean squared cosine between two of its values
};

KvHead read_kv_head(const AttentionProblem& problem, int64_t batch, int64_t kv_head);
double dot(const float* a, const float* b, int64_t length);

// Equal queries have equal probabilities for the keys that both see.
double kin_of(std::span<const float> q);

struct VisibleKey {
    int64_t index;
    const float* k;
    const float* v;
    double norm;  // of k
    double bias;
    double score;        // scaled, capped and biased
    double probability;  // exact

    // Where a replayed rounding is near a tie, how far the score moves if it goes the other way.
    double possible_flip = 0;  // under the worst error of fp32
    double likely_flip = 0;    // under its typical error
};

struct AttentionRow {
    std::span<const float> q;
    double q_norm = 0;
    double scale = 1;  // of q . k
    double likeness = 0;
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

// Where a row's results go. Those that are not wanted are empty.
struct RowResults {
    std::span<double> out;
    RowErrors errors;
    std::span<double> lse;  // one element
    RowErrors lse_errors;
    std::span<double> freedom;  // these two have one element
    std::span<double> kin;
};

struct RowPlace {
    int64_t batch;
    int64_t query;
    int64_t head;
};

// Computes one row in plain loops.
void attend(const AttentionProblem& problem, const KvHead& kv, RowPlace place, const RowResults& results);

// Partial sums are looked at after every so many keys: 8, as a tensor core adds them, or more in a long problem.
int64_t partial_sum_keys(const AttentionProblem& problem);

// Sums over a row's visible keys.
struct RowTotals {
    double keys = 0;
    double crowded = 0;
    double rounding_weight = 0;  // of e + u w: the most that roundings change the row sum
    double score_weight = 0;     // of w: the most that wrong scores raise it
    double lost_row_sum = 0;     // of the probabilities that an fp32 row sum may drop
    double variance = 0;         // of each key's share of the noise, in any unit
    double squared_variance = 0;
    double squared_probability = 0;

    // Only the lse needs these.
    double crowded_rounding = 0;   // of e, over the crowded keys
    double rounding_variance = 0;  // of the other keys' roundings
};

// Sums over a row's visible keys, for one channel.
struct ChannelSums {
    double golden = 0;
    double mass = 0;  // of P |v|
    double bound = 0;
    double drift = 0;
    double variance = 0;
    double summed_variance = 0;  // the part of it that comes from the scores' sums of products
    double largest_partial_sum = 0;
    bool may_overflow = false;
};

struct RowFacts {
    double top_score;
    double log_sum;
    double likeness;
};

// Whether the crowded keys' drift is so large beside the answer that it is worth a closer look.
bool crowds_blur(std::span<const ChannelSums> sums);

// Fills all the row's error terms from its sums. Its lse is top_score + log_sum.
void finish_errors(const AttentionProblem& problem, const RowTotals& totals, std::span<const ChannelSums> sums,
                   const RowFacts& row, const RowResults& results);

// Fills the error terms of a row that sees at least one key. docs/verdict.md derives them.
void attention_errors(const AttentionProblem& problem, const AttentionRow& row, const RowResults& results);

}  // namespace rankcheck::golden
