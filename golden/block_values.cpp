// Scores, softmax and weighted values of a block, in fp64.
#include <algorithm>
#include <array>
#include <cmath>

#include "golden/attention_block.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "golden/block_values.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "golden/doubles-inl.h"
#include "golden/panel_product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rankcheck::golden::HWY_NAMESPACE::values {

using namespace doubles;

// Prefetches one of `parts` parts of the next panel, so that it arrives while the current one is multiplied.
void fetch_ahead(const std::vector<float>& all, int64_t first, int64_t count, int64_t part, int64_t parts) {
    constexpr int64_t kLine = 16;
    const int64_t end = std::min(std::ssize(all), first + count * (part + 1) / parts);
    for (int64_t i = first + count * part / parts; i < end; i += kLine) __builtin_prefetch(&all[i], 0, 2);
}

using Tile = ProductTile<double>;

// c[kRowGroup][kPanel] = a[kRowGroup][depth] b[depth][kPanel]
HWY_NOINLINE void multiply(Rows<const double> a, const double* b, int64_t depth, Rows<double> c) {
    for (int64_t first = 0; first < kPanel; first += Tile::kWidth) {
        Tile tile;
        tile.add_product(a, b + first, {0, depth});
        tile.store({c.first + first, c.pitch});
    }
}

// Adds such a product to the block's sums from `at` on. Unless `step` is 0, their extremes are kept at its multiples.
HWY_NOINLINE void add_weighted_values(Rows<const double> weights, const double* values, Range keys, int64_t step,
                                      Block& block, int64_t at) {
    for (int64_t c = 0; c < kPanel; c += Tile::kWidth) {
        Tile tile({&block.sums[at + c], kPanel});
        for (int64_t key = keys.begin; key < keys.end;) {
            const int64_t look = step > 0 ? (key | (step - 1)) + 1 : keys.end + 1;
            tile.add_product(weights, values + c, {key - keys.begin, std::min(look, keys.end) - keys.begin});
            if (look <= keys.end) tile.extend(&block.least_sums[at + c], &block.most_sums[at + c]);
            key = look;
        }
        tile.store({&block.sums[at + c], kPanel});
    }
}

// Scales the products, caps and biases them, and hides what is outside the span.
void make_scores(const AttentionProblem& problem, Block& block, int64_t index) {
    const Doubles d;
    const BlockRow& row = block.rows[index];
    const int64_t count = block.keys.size();
    double* scores = &block.weights[index * block.pitch];
    for (int64_t j = 0; j < count; j += kLanes) {
        hn::StoreU(hn::LoadU(d, scores + j) * hn::Set(d, problem.scale), d, scores + j);
    }
    const Range seen =
        row.span.size() > 0 ? Range{row.span.begin - block.keys.begin, row.span.end - block.keys.begin} : Range{};
    for (int64_t j = seen.begin; problem.softcap > 0 && j < seen.end; ++j) {
        scores[j] = problem.softcap * std::tanh(scores[j] / problem.softcap);
    }
    if (problem.bias) {
        block.bias_row.assign(problem.kv_len, 0);
        problem.bias(block.batch, row.query, row.head, block.bias_row);
        const double* bias = block.bias_row.data() + block.keys.begin;
        float* kept = &block.bias[index * block.pitch];
        std::fill_n(kept, count, 0);
#pragma omp simd
        for (int64_t j = seen.begin; j < seen.end; ++j) {
            scores[j] += bias[j];
            kept[j] = static_cast<float>(bias[j]);
        }
    }
    std::fill(scores, scores + seen.begin, -HUGE_VAL);
    std::fill(scores + seen.end, scores + count, -HUGE_VAL);
}

void make_weights(Block& block, int64_t index) {
    const Doubles d;
    BlockRow& row = block.rows[index];
    double* scores = &block.weights[index * block.pitch];
    Vector top = hn::Set(d, row.sink);
    for (int64_t j = 0; j < block.keys.size(); j += 2 * kLanes) {
        top = hn::Max(top, hn::Max(hn::LoadU(d, scores + j), hn::LoadU(d, scores + j + kLanes)));
    }
    row.top_score = hn::GetLane(hn::MaxOfLanes(d, top));
    top = hn::Set(d, row.top_score == -HUGE_VAL ? 0 : row.top_score);
    Vector sum = hn::Zero(d);
#pragma GCC unroll 4
    for (int64_t j = 0; j < block.keys.size(); j += kLanes) {
        const Vector weight = exp_of(hn::LoadU(d, scores + j) - top);
        hn::StoreU(weight, d, scores + j);
        sum += weight;
    }
    row.sum_of_keys = hn::GetLane(hn::SumOfLanes(d, sum));
    row.sum = row.sum_of_keys + (row.sink > -HUGE_VAL ? std::exp(row.sink - row.top_score) : 0);
}

void run(const AttentionProblem& problem, const PackedHead& head, Block& block) {
    HWY_ALIGN double panel[std::max(kDeepestHead, kKeyTile) * kPanel];
    const int64_t dim = problem.head_dim;
    const int64_t rows = block.padded_rows();
    const Range keys = block.keys;
    for (int64_t key = keys.begin; key < keys.end; key += kPanel) {
        widen(&head.k[key * dim], dim * kPanel, panel);
        for (int64_t row = 0; row < rows; row += kRowGroup) {
            fetch_ahead(head.k, (key + kPanel) * dim, dim * kPanel, row / kRowGroup, rows / kRowGroup);
            multiply({&block.q[row * dim], dim}, panel, dim,
                     {&block.weights[row * block.pitch + key - keys.begin], block.pitch});
        }
    }
    for (int64_t row = 0; row < std::ssize(block.rows); ++row) {
        make_scores(problem, block, row);
        make_weights(block, row);
    }
    block.sums.assign(rows * head.channels, 0);
    const int64_t step = problem.values_only ? 0 : partial_sum_keys(problem);
    if (step > 0) block.least_sums = block.most_sums = block.sums;
    for (int64_t key = keys.begin; key < keys.end; key += kKeyTile) {
        const int64_t depth = std::min(kKeyTile, keys.end - key);
        for (int64_t channel = 0; channel < head.channels; channel += kPanel) {
            widen(&head.v[channel * head.keys + key * kPanel], depth * kPanel, panel);
            const int64_t next = channel + kPanel < head.channels ? (channel + kPanel) * head.keys + key * kPanel
                                                                  : (key + depth) * kPanel;
            for (int64_t row = 0; row < rows; row += kRowGroup) {
                fetch_ahead(head.v, next, depth * kPanel, row / kRowGroup, rows / kRowGroup);
                add_weighted_values({&block.weights[row * block.pitch + key - keys.begin], block.pitch}, panel,
                                    {key, key + depth}, step, block, block.place_of_sum(row, channel));
            }
        }
    }
    for (int64_t index = 0; index < std::ssize(block.rows); ++index) {
        const BlockRow& row = block.rows[index];
        for (int64_t channel = 0; row.sum > 0 && channel < problem.value_dim(); channel += kPanel) {
            const double* sums = &block.sums[block.place_of_sum(index, channel)];
#pragma omp simd
            for (int64_t c = 0; c < std::min(kPanel, problem.value_dim() - channel); ++c) {
                row.results.out[channel + c] = sums[c] / row.sum;
            }
        }
        if (!row.results.lse.empty()) row.results.lse[0] = row.top_score + std::log(row.sum);
    }
}

}  // namespace rankcheck::golden::HWY_NAMESPACE::values

namespace rankcheck::golden::HWY_NAMESPACE {
void values_of_block(const AttentionProblem& problem, const PackedHead& head, Block& block) {
    values::run(problem, head, block);
}
}  // namespace rankcheck::golden::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankcheck::golden {

HWY_EXPORT(values_of_block);

void block_values(const AttentionProblem& problem, const PackedHead& head, Block& block) {
    HWY_DYNAMIC_DISPATCH(values_of_block)(problem, head, block);
}

}  // namespace rankcheck::golden
#endif
