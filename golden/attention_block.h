// The fast form of the attention golden: a block of query rows against one KV head, in vector code.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "golden/attention_row.h"
#include "golden/crowding.h"

namespace rankcheck::golden {

constexpr int64_t kPanel = 32;     // keys of K, or channels of V, that are stored side by side
constexpr int64_t kKeyTile = 128;  // keys that are worked on at a time
constexpr int64_t kRowGroup = 6;   // rows whose sums stay in registers
constexpr int64_t kDeepestHead = 576;
constexpr int64_t kMostBlockRows = 96;

// A block holds 20 bytes for each of its rows and keys, so with long rows it has fewer.
constexpr int64_t block_rows(int64_t kv_len) {
    return kv_len <= 16384 ? kMostBlockRows : kMostBlockRows / 2;
}

// A KV head laid out in panels, and padded with zeros to whole panels.
struct PackedHead {
    PackedHead(const KvHead& head, int64_t kv_len, int64_t head_dim, int64_t value_dim);

    int64_t keys;
    int64_t channels;
    std::vector<float> k;  // [keys / kPanel][head_dim][kPanel]
    std::vector<float> v;  // [channels / kPanel][keys][kPanel]
    std::vector<float> k_norms;
    double largest_k_norm = 0;
    std::vector<float> largest_v;  // for each channel
    double likeness;
};

struct BlockRow {
    int64_t query = 0;
    int64_t head = 0;
    Range span;  // the keys that it may see
    double q_norm = 0;
    double top_score = 0;
    double sink = -HUGE_VAL;
    double sum = 0;  // of its weights and its sink's; 0 if it sees nothing
    double sum_of_keys = 0;
    RowResults results;
    bool needs_plain_loops = false;  // the vector code cannot give its error terms
};

// One thread's block, and the memory that it keeps from one block to the next.
struct Block {
    int64_t batch = 0;
    std::vector<BlockRow> rows;
    Range keys;  // whole panels that cover every row's span

    // [row][key - keys.begin], rows being `pitch` apart. A weight is exp(score - top_score), and -0 for a hidden key.
    int64_t pitch = 0;
    std::vector<double> weights;
    std::vector<float> bias;
    std::vector<float> light_weights;  // these two are 0 for a heavy key
    std::vector<float> light_variances;

    // Of the weighted values, and the extremes that they pass through, as [channel / kPanel][row][kPanel].
    std::vector<double> sums;
    std::vector<double> least_sums;
    std::vector<double> most_sums;

    std::vector<double> q;
    std::vector<double> bias_row;
    std::vector<float> terms;
    CrowdCounter crowds;

    int64_t padded_rows() const { return ceil_div(std::ssize(rows), kRowGroup) * kRowGroup; }
    int64_t place_of_sum(int64_t row, int64_t channel) const {
        return (channel / kPanel * padded_rows() + row) * kPanel + channel % kPanel;
    }
    double range_of_partial_sums(int64_t row, int64_t channel) const {
        const int64_t at = place_of_sum(row, channel);
        return std::max(most_sums[at], sums[at]) - std::min(least_sums[at], sums[at]);
    }
};

// Fills the weights, and each row's output and lse.
void block_values(const AttentionProblem& problem, const PackedHead& head, Block& block);

// After block_values, fills each row's error terms, as attention_errors gives them under the default arithmetic. Its
// hard bound is looser for the light keys.
void block_errors(const AttentionProblem& problem, const PackedHead& head, Block& block);

}  // namespace rankcheck::golden
