// The fp64 reference of attention: out = softmax(cap(scale * q k^T) + bias) v.
#pragma once

#include <functional>
#include <span>

#include "core/expectation.h"
#include "golden/arithmetic.h"

namespace rankcheck::golden {

// Fills the values of one token and head. Called from several threads at once.
using RowReader = std::function<void(int64_t batch, int64_t token, int64_t head, std::span<float> row)>;

// Given kv_len zeros, adds one query's float mask and sets its hidden keys to -infinity.
using BiasReader = std::function<void(int64_t batch, int64_t query, int64_t head, std::span<double> bias)>;

struct AttentionProblem {
    DType dtype = DType::Fp32;
    int64_t batch = 1;
    int64_t q_len = 1;
    int64_t kv_len = 1;
    int64_t heads = 1;
    int64_t head_dim = 1;
    int64_t v_head_dim = 0;  // 0 for head_dim
    int64_t heads_per_kv = 1;
    int64_t first_head = 0;  // query head h reads KV head (first_head + h) / heads_per_kv
    double scale = 1;
    double softcap = 0;        // 0 for none
    std::vector<float> sinks;  // optional, for each head: one more score in every row, of a key without a value
    bool sinks_in_lse = true;
    Arithmetic arithmetic;
    RowReader q;
    RowReader k;
    RowReader v;
    BiasReader bias;                           // optional
    std::function<Range(int64_t query)> span;  // optional: a query sees no key outside it
    bool values_only = false;                  // no error terms
    bool heads_first = false;                  // `out` has its heads before its queries

    int64_t value_dim() const { return v_head_dim > 0 ? v_head_dim : head_dim; }

    // The query's span, clamped to the keys that exist.
    Range keys_of(int64_t query) const;

    // The same problem for these queries alone. `queries` must outlive the result.
    AttentionProblem with_queries(std::span<const int64_t> queries) const;
};

// The output, [batch, q_len, heads, value_dim()]. Holds one KV head at a time.
Expectation attention(const AttentionProblem& problem);

struct AttentionGolden {
    Expectation out;
    // fp32 [batch, q_len, heads]: the natural log of each row's sum of exp(score). A row that sees nothing, not even
    // a sink, has -inf and limits of zero.
    Expectation lse;
};

// Computes both outputs in one pass, unless the sinks stay out of the lse.
AttentionGolden attention_with_lse(const AttentionProblem& problem);

// The memory that these take besides their result.
int64_t attention_working_bytes(int64_t kv_len, int64_t head_dim);

// These compute the same in plain loops, a row at a time. The tests hold the fast forms against them.
Expectation plain_attention(const AttentionProblem& problem);
AttentionGolden plain_attention_with_lse(const AttentionProblem& problem);

}  // namespace rankcheck::golden
