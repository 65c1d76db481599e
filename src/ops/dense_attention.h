// Attention over tensors that one rank holds whole: what its forward and its backward operator have in common.
#pragma once

#include "golden/gradients.h"
#include "ops/attention_axes.h"
#include "ops/heads.h"
#include "ops/mask.h"
#include "ops/packing.h"
#include "ops/scores.h"

namespace rankcheck {

struct DenseAttention {
    explicit DenseAttention(const Description& description);

    static std::vector<KeyHelp> keys();

    // Takes q, k and v from [batch, tokens, heads, head_dim] to the case's axes. The rest needs that.
    void arrange_inputs();

    Shape out_shape() const;
    Shape lse_shape() const { return {batch, heads.heads, q_len}; }

    golden::Sequence sequence_of(int64_t query) const;
    Range keys_in_sight(int64_t query) const { return scores.sight().keys_of(sequence_of(query), query); }
    // Of one head, whatever a mask hides. Long cases are estimated from some of their queries.
    double visible_pairs() const;

    // These refer to this and to `given`, and know nothing of a KV cache.
    golden::RowReader reader(const Inputs& given, std::string_view name, int rank) const;
    golden::BiasPartReader bias(const Inputs& given, int rank) const;  // null if there is none
    golden::AttentionProblem problem(const Inputs& given, int rank, const golden::Arithmetic& arithmetic) const;

    // Without an lse.
    kernels::AttentionArgs kernel_args(Execution& execution) const;

    AttentionAxes axes;
    Heads heads;
    Scores scores;
    Packing packing;
    std::vector<golden::CacheStep> steps;
    int64_t batch = 0;
    int64_t q_len = 0;
    int64_t kv_len = 0;
    std::vector<InputSpec> inputs;  // q, k and v come first
    std::optional<Mask> mask;

  private:
    void read_lengths(const Description& description);
};

}  // namespace rankcheck
