// Walks the KV heads, and gives their query rows to the blocks or to the plain loops.
#include "golden/attention.h"

#include <omp.h>

#include <algorithm>
#include <cmath>

#include "core/huge_pages.h"
#include "core/parallel.h"
#include "golden/attention_block.h"

namespace rankcheck::golden {
namespace {

// The query heads that read one KV head. Its rows are numbered by query, and then by head.
struct HeadGroup {
    const AttentionProblem& problem;
    int64_t batch;
    Range heads;
    const KvHead& kv;
    AttentionGolden& result;

    int64_t rows() const { return heads.size() * problem.q_len; }

    BlockRow row(int64_t index) const {
        const int64_t query = index / heads.size();
        const int64_t head = heads.begin + index % heads.size();
        const int64_t at = (batch * problem.q_len + query) * problem.heads + head;
        const int64_t out_at = problem.heads_first ? (batch * problem.heads + head) * problem.q_len + query : at;
        const auto slice = [](std::vector<double>& tensor, int64_t row, int64_t length) {
            return tensor.empty() ? std::span<double>() : std::span(tensor).subspan(row * length, length);
        };
        const auto errors = [&](Expectation& of, int64_t row, int64_t length) {
            return RowErrors{slice(of.bound, row, length), slice(of.drift, row, length), slice(of.noise, row, length)};
        };
        return {.query = query,
                .head = head,
                .span = problem.keys_of(query),
                .results = {slice(result.out.exact, out_at, problem.value_dim()),
                            errors(result.out, out_at, problem.value_dim()), slice(result.lse.exact, at, 1),
                            errors(result.lse, at, 1), slice(result.out.freedom, out_at, 1),
                            slice(result.out.kin, out_at, 1)}};
    }

    void attend_plainly(const BlockRow& row) const { attend(problem, kv, {batch, row.query, row.head}, row.results); }
};

bool has_default_errors(const AttentionProblem& problem) {
    const Arithmetic& declared = problem.arithmetic;
    return declared.accumulator == DType::Fp32 && !declared.rounds_scores() && !declared.flush_subnormals &&
           !(declared.fast_tanh && problem.softcap > 0) && !declared.products && !declared.tf32 && !declared.fp8_sums &&
           declared.probabilities != DType::Fp8E4M3;
}

void start_block(const HeadGroup& group, Range rows, Block& block) {
    const AttentionProblem& problem = group.problem;
    const int64_t padded_rows = ceil_div(rows.size(), kRowGroup) * kRowGroup;
    block.batch = group.batch;
    block.rows.clear();
    block.q.assign(padded_rows * problem.head_dim, 0);
    Range keys{problem.kv_len, 0};
    std::vector<float> q(problem.head_dim);
    for (int64_t i = 0; i < rows.size(); ++i) {
        BlockRow& row = block.rows.emplace_back(group.row(rows.begin + i));
        problem.q(group.batch, row.query, row.head, q);
        std::ranges::fill(row.results.kin, kin_of(q));
        std::copy(q.begin(), q.end(), &block.q[i * problem.head_dim]);
        if (!problem.sinks.empty()) row.sink = problem.sinks[row.head];
        row.q_norm = std::sqrt(dot(q.data(), q.data(), problem.head_dim));
        if (row.span.size() > 0) keys = {std::min(keys.begin, row.span.begin), std::max(keys.end, row.span.end)};
    }
    block.keys = keys.size() > 0 ? Range{keys.begin / kPanel * kPanel, ceil_div(keys.end, kPanel) * kPanel} : Range{};
    // Rows a power of two apart would fight over the same cache sets.
    block.pitch = (block.keys.size() | kPanel) + kPanel / 2;
    const auto make_room = [&](auto& array) {
        if (std::ssize(array) < padded_rows * block.pitch) resize_in_huge_pages(array, padded_rows * block.pitch);
    };
    make_room(block.weights);
    if (problem.bias) make_room(block.bias);
    if (problem.values_only) return;
    make_room(block.light_weights);
    make_room(block.light_variances);
}

void attend_in_blocks(const HeadGroup& group, std::vector<Block>& blocks) {
    const AttentionProblem& problem = group.problem;
    const PackedHead head(group.kv, problem.kv_len, problem.head_dim, problem.value_dim());
    const int64_t row_groups = ceil_div(group.rows(), kRowGroup);
    const int64_t threads = std::ssize(blocks);
    const int64_t count = std::min(row_groups, ceil_div(group.rows(), block_rows(problem.kv_len) * threads) * threads);
    parallel_for(count, [&](int64_t index) {
        Block& block = blocks[omp_get_thread_num()];
        const Range part = even_part(row_groups, count, index);
        start_block(group, {part.begin * kRowGroup, std::min(part.end * kRowGroup, group.rows())}, block);
        block_values(problem, head, block);
        if (problem.values_only) return;
        block_errors(problem, head, block);
        for (const BlockRow& row : block.rows) {
            if (row.needs_plain_loops) group.attend_plainly(row);
        }
    });
}

enum class Method { Fastest, PlainLoops };
enum class Outputs { Out, OutAndLse };

void make_terms(const AttentionProblem& problem, Expectation& result) {
    const std::array tensors = {&result.exact, &result.bound, &result.drift, &result.noise};
    parallel_for(problem.values_only ? 1 : std::ssize(tensors),
                 [&](int64_t i) { resize_in_huge_pages(*tensors[i], elements(result.shape)); });
}

AttentionGolden attention_by(const AttentionProblem& problem, Method method, Outputs outputs) {
    const bool in_blocks =
        method == Method::Fastest && !problem.arithmetic.replay && (problem.values_only || has_default_errors(problem));
    AttentionGolden result{.out = {.dtype = problem.dtype,
                                   .shape = {problem.batch, problem.q_len, problem.heads, problem.value_dim()},
                                   .axes = {"batch", "token", "head", "channel"},
                                   .row_length = problem.value_dim()},
                           .lse = {.dtype = DType::Fp32,
                                   .shape = {problem.batch, problem.q_len, problem.heads},
                                   .axes = {"batch", "token", "head"},
                                   .logarithmic = true}};
    if (problem.heads_first) {
        std::swap(result.out.shape[1], result.out.shape[2]);
        std::swap(result.out.axes[1], result.out.axes[2]);
    }
    make_terms(problem, result.out);
    if (!problem.values_only) result.out.freedom.assign(problem.batch * problem.q_len * problem.heads, 1);
    result.out.kin = result.out.freedom;
    if (outputs == Outputs::OutAndLse) make_terms(problem, result.lse);
    std::vector<Block> blocks(omp_get_max_threads());
    for (int64_t batch = 0; batch < problem.batch; ++batch) {
        for (Range heads; heads.end < problem.heads;) {
            const int64_t kv_head = (problem.first_head + heads.end) / problem.heads_per_kv;
            heads = {heads.end, std::min(problem.heads, (kv_head + 1) * problem.heads_per_kv - problem.first_head)};
            const KvHead kv = read_kv_head(problem, batch, kv_head);
            const HeadGroup group{problem, batch, heads, kv, result};
            in_blocks ? attend_in_blocks(group, blocks)
                      : parallel_for(group.rows(), [&](int64_t i) { group.attend_plainly(group.row(i)); });
        }
    }
    return result;
}

}  // namespace

PackedHead::PackedHead(const KvHead& head, int64_t kv_len, int64_t head_dim, int64_t value_dim)
    : keys(ceil_div(kv_len, kPanel) * kPanel),
      channels(ceil_div(value_dim, kPanel) * kPanel),
      k(keys * head_dim),
      v(keys * channels),
      k_norms(keys),
      largest_k_norm(*std::max_element(head.k_norms.begin(), head.k_norms.end())),
      largest_v(channels),
      likeness(head.likeness) {
    std::vector<float> largest_by_panel(keys / kPanel * channels);
    parallel_for(keys / kPanel, [&](int64_t panel) {
        float* largest = &largest_by_panel[panel * channels];
        for (int64_t key = panel * kPanel; key < std::min(kv_len, (panel + 1) * kPanel); ++key) {
            const float* values = &head.v[key * value_dim];
            k_norms[key] = static_cast<float>(std::min(head.k_norms[key], 1e38));
            for (int64_t d = 0; d < head_dim; ++d) {
                k[(panel * head_dim + d) * kPanel + key % kPanel] = head.k[key * head_dim + d];
            }
            for (int64_t d = 0; d < value_dim; d += kPanel) {
                std::copy_n(values + d, std::min(kPanel, value_dim - d), &v[d * keys + key * kPanel]);
            }
#pragma omp simd
            for (int64_t d = 0; d < value_dim; ++d) {
                largest[d] = largest[d] > std::abs(values[d]) ? largest[d] : std::abs(values[d]);
            }
        }
    });
    for (size_t i = 0; i < largest_by_panel.size(); ++i) {
        largest_v[i % channels] = std::max(largest_v[i % channels], largest_by_panel[i]);
    }
}

Range AttentionProblem::keys_of(int64_t query) const {
    const Range keys = span ? span(query) : Range{0, kv_len};
    const int64_t begin = std::clamp<int64_t>(keys.begin, 0, kv_len);
    return {begin, std::clamp(keys.end, begin, kv_len)};
}

AttentionProblem AttentionProblem::with_queries(std::span<const int64_t> queries) const {
    AttentionProblem part = *this;
    part.q_len = std::ssize(queries);
    part.q = [queries, read = q](int64_t b, int64_t query, int64_t head, std::span<float> row) {
        read(b, queries[query], head, row);
    };
    if (span) part.span = [queries, read = span](int64_t query) { return read(queries[query]); };
    if (bias) {
        part.bias = [queries, read = bias](int64_t b, int64_t query, int64_t head, std::span<double> row) {
            read(b, queries[query], head, row);
        };
    }
    return part;
}

Expectation attention(const AttentionProblem& problem) {
    return attention_by(problem, Method::Fastest, Outputs::Out).out;
}

AttentionGolden attention_with_lse(const AttentionProblem& problem) {
    if (problem.sinks_in_lse || problem.sinks.empty()) {
        return attention_by(problem, Method::Fastest, Outputs::OutAndLse);
    }
    AttentionProblem keys_alone = problem;
    keys_alone.sinks.clear();
    return {attention(problem), attention_by(keys_alone, Method::Fastest, Outputs::OutAndLse).lse};
}

int64_t attention_working_bytes(int64_t kv_len, int64_t head_dim) {
    return kv_len * (16 * head_dim + 22 * block_rows(kv_len) * omp_get_max_threads());
}

Expectation plain_attention(const AttentionProblem& problem) {
    return attention_by(problem, Method::PlainLoops, Outputs::Out).out;
}

AttentionGolden plain_attention_with_lse(const AttentionProblem& problem) {
    return attention_by(problem, Method::PlainLoops, Outputs::OutAndLse);
}

}  // namespace rankcheck::golden
