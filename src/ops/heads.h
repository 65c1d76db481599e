// The keys that the attention operators share.
#pragma once

#include "golden/attention.h"
#include "kernels/attention.h"
#include "ops/registry.h"

namespace rankcheck {

struct Heads {
    DType dtype;
    int64_t heads;
    int64_t kv_heads;
    int64_t dim;
    double scale;
    bool causal;
    int64_t v_dim = dim;

    // `axes` are those of the q and k files, which include heads and end in head_dim.
    static Heads read(const Description& description, const Names& axes, int64_t default_heads);

    // The same, given what the files say of the three extents.
    struct FromFiles {
        std::optional<int64_t> heads;
        std::optional<int64_t> kv_heads;
        std::optional<int64_t> dim;
    };
    static Heads read(const Description& description, const FromFiles& from_files, int64_t default_heads);
    static const std::vector<KeyHelp>& keys();

    // For an operator that has the key v_head_dim. `from_file` is the last extent of the values' file.
    void read_v_dim(const Description& description, std::optional<int64_t> from_file);
    static KeyHelp v_dim_key() { return {"v_head_dim", "of v and the output (default: head_dim)"}; }

    static TimingProbe probe(int /*ranks*/) { return {"attention", {"heads=2"}, "q_len", {"head_dim"}}; }

    int64_t per_kv() const { return heads / kv_heads; }

    // q, k and v, each with `tokens` in front of its heads.
    std::vector<InputSpec> inputs(const Description& description, const Shape& q_tokens, const Shape& kv_tokens) const;

    // The gradient of the output, likewise.
    InputSpec dout(const Description& description, Shape tokens) const;

    // With all filled in that these keys decide.
    kernels::AttentionArgs kernel_args() const;
    golden::AttentionProblem golden_problem(const golden::Arithmetic& arithmetic) const;

    // Of a golden over `kv_len` keys: a KV head in two layouts, and each thread's block of rows.
    int64_t golden_bytes(int64_t kv_len) const;

    // For so many pairs of a query and a key, over all heads.
    double flops(double pairs) const { return 2 * pairs * static_cast<double>(dim + v_dim); }
    double backward_flops(double pairs) const { return 2 * pairs * static_cast<double>(3 * dim + 2 * v_dim); }
};

// The pairs of a query and a key in its sight. Of many queries, only some are asked.
double estimate_pairs(int64_t queries, const std::function<Range(int64_t query)>& keys_in_sight);

}  // namespace rankcheck
