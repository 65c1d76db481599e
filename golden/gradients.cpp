// Walks the KV heads. Each takes a pass over its queries for dq, and then one over its keys for dk and dv.
#include "golden/gradients.h"

#include <omp.h>

#include <numeric>

#include "core/parallel.h"
#include "golden/gradient_block.h"

namespace rankcheck::golden {
namespace {

constexpr int64_t kBytesPerPair = 56;  // in a block

// With many columns a block has few lines, and so stays in the cache for longer.
int64_t lines_in_block(int64_t columns) {
    constexpr int64_t kPairs = 1 << 20;
    return std::clamp<int64_t>(kPairs / columns / kRowGroup, 2, 8) * kRowGroup;
}

// The lines of one gradient that belong to a KV head.
class HeadLines {
  public:
    // They are the wanted rows of each of these heads in turn.
    HeadLines(Expectation& gradient, bool heads_first, int64_t batch, Range heads)
        : gradient_(gradient),
          heads_first_(heads_first),
          batch_(batch),
          heads_(heads),
          tokens_(gradient.shape[heads_first ? 2 : 1]) {}

    GradientResults at(int64_t line) const {
        const int64_t row = row_of(line);
        const auto of = [&](std::vector<double>& term) {
            return std::span(term).subspan(row * gradient_.row_length, gradient_.row_length);
        };
        return {of(gradient_.exact),
                {of(gradient_.bound), of(gradient_.drift), of(gradient_.noise)},
                gradient_.freedom[row]};
    }

    // Lines whose own q or k is equal have equal probabilities.
    void set_kin(int64_t line, std::span<const float> own) const { gradient_.kin[row_of(line)] = kin_of(own); }

    // Weights that are crowded across the lines give all of those lines the same errors.
    void allow_crowds_across(std::span<const double> shares) const {
        const double share = std::accumulate(shares.begin(), shares.end(), 0.0) / std::max<double>(shares.size(), 1);
        for (int64_t line = 0; share > 0 && line < heads_.size() * tokens_; ++line) {
            const RowErrors errors = at(line).errors;
            for (size_t d = 0; d < errors.drift.size(); ++d) errors.drift[d] += drift_of_shared(share, errors.noise[d]);
        }
    }

  private:
    int64_t row_of(int64_t line) const {
        const int64_t head = heads_.begin + line / tokens_;
        const int64_t heads = gradient_.shape[heads_first_ ? 1 : 2];
        return heads_first_ ? (batch_ * heads + head) * tokens_ + line % tokens_
                            : (batch_ * tokens_ + line % tokens_) * heads + head;
    }

    Expectation& gradient_;
    bool heads_first_;
    int64_t batch_;
    Range heads_;
    int64_t tokens_;
};

Expectation empty_gradient(const AttentionProblem& forward, int64_t tokens, int64_t heads, int64_t dim) {
    Expectation result{.dtype = forward.dtype,
                       .shape = {forward.batch, tokens, heads, dim},
                       .axes = {"batch", "token", "head", "channel"},
                       .may_cancel = true,
                       .row_length = dim};
    if (forward.heads_first) {
        std::swap(result.shape[1], result.shape[2]);
        std::swap(result.axes[1], result.axes[2]);
    }
    const std::array terms = {&result.exact, &result.bound, &result.drift, &result.noise};
    parallel_for(std::ssize(terms), [&](int64_t i) { resize_in_huge_pages(*terms[i], elements(result.shape)); });
    result.kin = result.freedom = std::vector<double>(forward.batch * tokens * heads, 1);
    return result;
}

// [heads, tokens, dim]
std::vector<float> read_rows(const RowReader& read, int64_t batch, Range heads, int64_t tokens, int64_t dim) {
    std::vector<float> rows(heads.size() * tokens * dim);
    parallel_for(heads.size() * tokens, [&](int64_t row) {
        read(batch, row % tokens, heads.begin + row / tokens, std::span(rows).subspan(row * dim, dim));
    });
    return rows;
}

class GradientWalk {
  public:
    explicit GradientWalk(const GradientProblem& problem)
        : problem_(problem),
          forward_(problem.forward),
          first_kv_head_(forward_.first_head / forward_.heads_per_kv),
          blocks_(omp_get_max_threads(), GradientBlock(problem)) {
        const int64_t kv_heads = ceil_div(forward_.first_head + forward_.heads, forward_.heads_per_kv) - first_kv_head_;
        result_ = {empty_gradient(forward_, std::ssize(problem.queries), forward_.heads, forward_.head_dim),
                   empty_gradient(forward_, std::ssize(problem.keys), kv_heads, forward_.head_dim),
                   empty_gradient(forward_, std::ssize(problem.keys), kv_heads, forward_.value_dim())};
        std::vector<int64_t> keys = problem.keys;
        std::ranges::sort(keys);
        std::vector<bool> wanted(forward_.q_len);
        for (const int64_t query : problem.queries) wanted[query] = true;
        for (int64_t query = 0; query < forward_.q_len; ++query) {
            const Range span = forward_.keys_of(query);
            const auto key = std::ranges::lower_bound(keys, span.begin);
            const bool adds = !wanted[query] && key != keys.end() && *key < span.end;
            if (adds) adding_queries_.push_back(query);
            spans_.push_back(wanted[query] || adds ? span : Range{});
        }
    }

    Gradients run() {
        for (int64_t batch = 0; batch < forward_.batch; ++batch) {
            for (Range heads; heads.end < forward_.heads;) {
                const int64_t kv_head = (forward_.first_head + heads.end) / forward_.heads_per_kv;
                heads = {heads.end,
                         std::min(forward_.heads, (kv_head + 1) * forward_.heads_per_kv - forward_.first_head)};
                solve(batch, heads, kv_head);
            }
        }
        return std::move(result_);
    }

  private:
    void solve(int64_t batch, Range heads, int64_t kv_head) {
        const int64_t dim = forward_.head_dim;
        const int64_t v_dim = forward_.value_dim();
        const Range kv{kv_head, kv_head + 1};
        const std::vector<float> q = read_rows(forward_.q, batch, heads, forward_.q_len, dim);
        const std::vector<float> k = read_rows(forward_.k, batch, kv, forward_.kv_len, dim);
        GradientHead head{problem_,
                          batch,
                          heads,
                          {q, dim},
                          {read_rows(problem_.dout, batch, heads, forward_.q_len, v_dim), v_dim},
                          {k, dim},
                          {read_rows(forward_.v, batch, kv, forward_.kv_len, v_dim), v_dim}};
        head.facts.resize(head.q.rows);
        for (int64_t row = 0; row < heads.size() * forward_.q_len; ++row) {
            const Range keys = spans_[head.query_of(row)];
            head.facts[row] = {{static_cast<double>(keys.begin), static_cast<double>(keys.end), head.q.norms[row],
                                head.dout.norms[row]}};
        }
        const Range own_kv{kv_head - first_kv_head_, kv_head - first_kv_head_ + 1};
        const HeadLines dq(result_.dq, forward_.heads_first, batch, heads);
        const HeadLines dk(result_.dk, forward_.heads_first, batch, own_kv);
        const HeadLines dv(result_.dv, forward_.heads_first, batch, own_kv);

        const std::vector<int64_t> rows = rows_of(problem_.queries, heads);
        std::vector<double> crowded_p(rows.size());
        std::vector<double> crowded_ds(rows.size());
        in_blocks(rows, forward_.kv_len, [&](GradientBlock& block, int64_t first, std::span<const int64_t> own) {
            block.take_queries(head, own);
            for (int64_t i = 0; i < std::ssize(own); ++i) crowded_p[first + i] = block.crowded_share(i);
            block.give_dq([&](int64_t i) { return dq.at(first + i); });
            for (int64_t i = 0; i < std::ssize(own); ++i) {
                crowded_ds[first + i] = block.crowded_share(i);
                dq.set_kin(first + i, std::span(q).subspan(own[i] * dim, dim));
            }
        });
        in_blocks(rows_of(adding_queries_, heads), forward_.kv_len,
                  [&](GradientBlock& block, int64_t, std::span<const int64_t> own) { block.take_queries(head, own); });
        head.columns = in_columns(head.facts);
        std::vector<double> crowded_by_key(problem_.keys.size());
        in_blocks(problem_.keys, head.q.rows, [&](GradientBlock& block, int64_t first, std::span<const int64_t> own) {
            block.take_keys(head, own);
            block.give_dv([&](int64_t i) { return dv.at(first + i); });
            block.give_dk([&](int64_t i) { return dk.at(first + i); });
            for (int64_t i = 0; i < std::ssize(own); ++i) {
                crowded_by_key[first + i] = block.crowded_share(i);
                for (const HeadLines& each : {dk, dv}) each.set_kin(first + i, std::span(k).subspan(own[i] * dim, dim));
            }
        });
        dq.allow_crowds_across(crowded_by_key);
        dk.allow_crowds_across(crowded_ds);
        dv.allow_crowds_across(crowded_p);
    }

    std::vector<int64_t> rows_of(const std::vector<int64_t>& queries, Range heads) const {
        std::vector<int64_t> rows;
        for (int64_t head = 0; head < heads.size(); ++head) {
            for (const int64_t query : queries) rows.push_back(head * forward_.q_len + query);
        }
        return rows;
    }

    // The blocks do not depend on the number of threads, and so neither does any bit.
    void in_blocks(std::span<const int64_t> lines, int64_t columns,
                   const std::function<void(GradientBlock&, int64_t first, std::span<const int64_t> own)>& visit) {
        const int64_t size = lines_in_block(columns);
        parallel_for(ceil_div(std::ssize(lines), size), [&](int64_t index) {
            const int64_t first = index * size;
            visit(blocks_[omp_get_thread_num()], first,
                  lines.subspan(first, std::min(size, std::ssize(lines) - first)));
        });
    }

    const GradientProblem& problem_;
    const AttentionProblem& forward_;
    int64_t first_kv_head_;
    std::vector<GradientBlock> blocks_;
    std::vector<Range> spans_;             // empty for a query that has no part in what is wanted
    std::vector<int64_t> adding_queries_;  // not wanted themselves, but they see a key that is
    Gradients result_;
};

}  // namespace

BiasReader of_whole_rows(const BiasPartReader& bias) {
    if (!bias) return nullptr;
    return
        [bias](int64_t batch, int64_t query, int64_t head, std::span<double> row) { bias(batch, query, head, 0, row); };
}

Gradients attention_gradients(const GradientProblem& problem) {
    return GradientWalk(problem).run();
}

int64_t gradients_working_bytes(int64_t rows, int64_t kv_len, int64_t head_dim) {
    constexpr int64_t kBytesPerValue = 24;  // two operands, as they are read and in both packed forms
    const int64_t columns = std::max(rows, kv_len);
    return (rows + kv_len) * (kBytesPerValue * (head_dim + kPanel) + 2 * int64_t{sizeof(QueryFacts)}) +
           columns * (lines_in_block(columns) + 1) * kBytesPerPair * omp_get_max_threads();
}

}  // namespace rankcheck::golden
