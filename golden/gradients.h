// The fp64 reference of attention's gradients. With P the probabilities and D = rowsum(dout * out):
//     dv = P^T dout,   dS = P * (dout v^T - D) * the soft cap's slope,   dq = scale dS k,   dk = scale dS^T q.
#pragma once

#include "golden/attention.h"

namespace rankcheck::golden {

// A BiasReader for the keys from `first_key` on.
using BiasPartReader =
    std::function<void(int64_t batch, int64_t query, int64_t head, int64_t first_key, std::span<double> bias)>;

// Null for null.
BiasReader of_whole_rows(const BiasPartReader& bias);

struct GradientProblem {
    AttentionProblem forward;  // its `bias` is not read
    RowReader dout;
    BiasPartReader bias;  // optional

    // The rows of dq, and of dk and dv, that are wanted, in their order. Every query adds to dk and dv all the same.
    std::vector<int64_t> queries;
    std::vector<int64_t> keys;
};

// Each is [batch, wanted rows, heads, channels], or has its heads first if the forward output does. The heads of dk and
// dv are the KV heads that the problem's query heads read.
struct Gradients {
    Expectation dq;
    Expectation dk;
    Expectation dv;
};

// The limits hold whether the kernel is given the exact forward output, rounded, or that of a right forward kernel.
// It holds one KV head at a time, and a few rows or columns of its scores.
Gradients attention_gradients(const GradientProblem& problem);

// The memory that it takes besides its result. `rows` are the queries of all the heads that read one KV head.
int64_t gradients_working_bytes(int64_t rows, int64_t kv_len, int64_t head_dim);

}  // namespace rankcheck::golden
