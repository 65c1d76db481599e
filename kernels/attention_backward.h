// Attention's backward pass. It recomputes the probabilities from the forward pass's lse, a tile at a time.
#pragma once

#include "kernels/attention.h"

namespace rankcheck::kernels {

struct AttentionBackwardArgs {
    // Has no pages or splits. Its `out` and `lse` are read, and are those of the whole rows, even if the call is
    // `of_block`, and so covers only some of their keys.
    AttentionArgs forward;
    bool of_block = false;
    const std::byte* dout = nullptr;  // with the strides of `out`
    float* delta = nullptr;           // workspace with the strides of `lse`, for each row's dout . out

    // The call adds its gradients to these sums, which have the strides of q, k and v.
    float* dq = nullptr;
    float* dk = nullptr;
    float* dv = nullptr;

    bool deterministic = false;  // otherwise the blocks of keys may add to dq in any order

    RANKCHECK_PORTABLE int kv_heads() const { return forward.kv_head(forward.heads - 1) + 1; }
    RANKCHECK_PORTABLE float natural_lse(int64_t at) const { return forward.lse[at] / forward.lse_gain; }
};

// The query heads that read a KV head.
RANKCHECK_PORTABLE inline KeySpan heads_reading(const AttentionArgs& args, int kv_head) {
    const int first = kv_head * args.heads_per_kv - args.first_head;
    return {first > 0 ? first : 0, first + args.heads_per_kv < args.heads ? first + args.heads_per_kv : args.heads};
}

RANKCHECK_PORTABLE inline Sequence sequence_of_key(const AttentionArgs& args, int key) {
    const int32_t* offsets = args.cu_seqlens_k != nullptr ? args.cu_seqlens_k : args.cu_seqlens;
    return sequence_at(args, offsets != nullptr ? interval_of(offsets, args.sequences, key) : 0);
}

// Those of a sequence's queries that see a key, before the mask. May be empty, with end < begin.
// Neither end ever falls as the key rises.
RANKCHECK_PORTABLE inline KeySpan queries_seeing(const AttentionArgs& args, const Sequence& sequence, int key) {
    const auto first_past_key = [&](bool by_begin) {
        KeySpan rest = sequence.queries;
        while (rest.begin < rest.end) {
            const int middle = rest.begin + (rest.end - rest.begin) / 2;
            const KeySpan seen = visible_keys(args, sequence.keys, int64_t{middle} + sequence.shift);
            rest =
                (by_begin ? seen.begin : seen.end) > key ? KeySpan{rest.begin, middle} : KeySpan{middle + 1, rest.end};
        }
        return rest.begin;
    };
    return {first_past_key(false), first_past_key(true)};
}

// A line is one query, whose terms are its keys; or one key, whose terms are the queries that see it.
RANKCHECK_PORTABLE inline KeySpan terms_of_line(const AttentionArgs& args, const Sequence& sequence, bool of_key,
                                                int line) {
    return of_key ? queries_seeing(args, sequence, line)
                  : visible_keys(args, sequence.keys, int64_t{line} + sequence.shift);
}

inline Operand first_read(const AttentionBackwardArgs& args, DType dtype) {
    return first_read(args.forward, dtype);
}

}  // namespace rankcheck::kernels
