// Attention with an online softmax. No kernel keeps a score matrix, so memory is linear in the lengths.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>

#include "kernels/operand.h"
#include "kernels/portable.h"

namespace rankcheck::kernels {

constexpr int kLargestHeadDim = 576;

// In elements. The channels of a head are consecutive.
struct HeadStrides {
    int64_t batch = 0;
    int64_t token = 0;
    int64_t head = 0;

    RANKCHECK_PORTABLE int64_t at(int64_t b, int64_t t, int64_t h) const { return b * batch + t * token + h * head; }
};

enum class MaskKind : uint8_t {
    None,
    Additive,  // of the operands' type
    AdditiveFp32,
    Integer,  // int32; 0 hides
    Bool,     // one byte; 0 hides
};

RANKCHECK_PORTABLE constexpr bool is_fp8(DType type) {
    return type == DType::Fp8E4M3 || type == DType::Fp8E5M2;
}

// A paged cache. The batch strides of k and v then lead from page to page, and their token strides from slot to slot.
// The call's sequences are its requests, and cu_seqlens_k numbers their keys as if they lay end to end.
struct Pages {
    const int32_t* table = nullptr;  // [sequences, pitch]; null if k and v are not paged
    int pitch = 0;
    int size = 1;
    DType format = DType::Fp32;  // of k and v: the call's type, or fp8
    float k_scale = 1;
    float v_scale = 1;
    bool batch_invariant = false;  // what the caller demands; these kernels always are

    // Where each request's share begins, as pages.h counts them: sequences + 1 offsets into the tiles of one KV head,
    // and into the partial results of one head.
    const int32_t* first_tiles = nullptr;
    const int32_t* first_partials = nullptr;
    int tiles = 0;

    // Of a key of the table's first request, in elements.
    RANKCHECK_PORTABLE int64_t at(const HeadStrides& strides, int key, int kv_head) const {
        return strides.at(table[key / size], key % size, kv_head);
    }
};

struct AttentionArgs {
    DType dtype = DType::Fp32;
    const std::byte* q = nullptr;
    const std::byte* k = nullptr;
    const std::byte* v = nullptr;
    std::byte* out = nullptr;
    HeadStrides q_strides;
    HeadStrides k_strides;
    HeadStrides v_strides;
    HeadStrides out_strides;
    bool fp32_out = false;  // for a part that is merged with others

    // Optional: the natural log of each row's sum of exp(score) times `lse_gain`, or `lse_empty` if it sees nothing.
    float* lse = nullptr;
    HeadStrides lse_strides;
    float lse_gain = 1;
    float lse_empty = -INFINITY;
    bool sinks_in_lse = true;

    int batch = 1;
    int q_len = 1;
    int kv_len = 1;
    int heads = 1;
    int head_dim = 1;
    int v_head_dim = 0;  // 0 for head_dim
    int heads_per_kv = 1;
    int first_head = 0;  // query head h reads KV head (first_head + h) / heads_per_kv

    float scale = 1;
    float softcap = 0;  // 0 for none

    // Optional, for each head: one more score in a row's sum, and what a score loses with each key of distance.
    const float* sinks = nullptr;
    const float* alibi_slopes = nullptr;

    // A query at position p sees keys p - left to p + right, where -1 is no limit. Causal attention is right = 0.
    // A sequence's last query stands at its last key, or with `top_left` the first at the first.
    int left = -1;
    int right = -1;
    int chunk = 0;  // unless it is 0, a sequence is cut into runs of so many keys, and a query sees only its own
    bool top_left = false;
    int shift = 0;  // moves every query on by so many keys, as in a block of a longer sequence

    // Optional: sequences + 1 offsets of the queries, and of the keys if those differ. A query sees its own sequence.
    const int32_t* cu_seqlens = nullptr;
    const int32_t* cu_seqlens_k = nullptr;
    int sequences = 1;
    int longest_sequence = 0;  // in queries
    int most_keys = 0;         // of one sequence; only the backward pass reads it

    MaskKind mask_kind = MaskKind::None;
    const std::byte* mask = nullptr;
    HeadStrides mask_strides;  // 0 on an axis that broadcasts
    int64_t mask_key_stride = 1;

    bool adds_mask() const { return mask_kind == MaskKind::Additive || mask_kind == MaskKind::AdditiveFp32; }
    DType mask_dtype() const {
        if (adds_mask()) return mask_kind == MaskKind::Additive ? dtype : DType::Fp32;
        return mask_kind == MaskKind::Bool ? DType::Bool : DType::Int32;
    }

    // Split-K: the keys are cut into `splits` runs. Each leaves its largest score, its sum and its unnormalised
    // output in `partials`, [batch, q_len, heads, splits, 2 + value_dim()], and a second pass merges them.
    // The requests of a paged call have splits of their own, and this is the most that one has.
    int splits = 1;
    float* partials = nullptr;

    Pages pages;

    RANKCHECK_PORTABLE DType out_dtype() const { return fp32_out ? DType::Fp32 : dtype; }
    bool paged() const { return pages.table != nullptr; }
    RANKCHECK_PORTABLE int value_dim() const { return v_head_dim > 0 ? v_head_dim : head_dim; }
    RANKCHECK_PORTABLE int64_t rows() const { return int64_t{batch} * q_len * heads; }
    RANKCHECK_PORTABLE int kv_head(int head) const { return (first_head + head) / heads_per_kv; }
};

struct KeySpan {
    int begin = 0;
    int end = 0;
};

struct Sequence {
    KeySpan queries;
    KeySpan keys;
    int shift = 0;  // query i stands at key i + shift
};

RANKCHECK_PORTABLE inline Sequence sequence_at(const AttentionArgs& args, int index) {
    KeySpan queries{0, args.q_len};
    KeySpan keys{0, args.kv_len};
    if (args.cu_seqlens != nullptr) {
        const int32_t* key_offsets = args.cu_seqlens_k != nullptr ? args.cu_seqlens_k : args.cu_seqlens;
        queries = {args.cu_seqlens[index], args.cu_seqlens[index + 1]};
        keys = {key_offsets[index], key_offsets[index + 1]};
    }
    return {queries, keys, args.shift + (args.top_left ? keys.begin - queries.begin : keys.end - queries.end)};
}

// The last of `count` intervals that begins at or before `value`.
RANKCHECK_PORTABLE inline int interval_of(const int32_t* offsets, int count, int value) {
    int first = 0;
    for (int last = count; last - first > 1;) {
        const int middle = (first + last) / 2;
        (offsets[middle] <= value ? first : last) = middle;
    }
    return first;
}

RANKCHECK_PORTABLE inline Sequence sequence_of(const AttentionArgs& args, int query) {
    return sequence_at(args, args.cu_seqlens != nullptr ? interval_of(args.cu_seqlens, args.sequences, query) : 0);
}

// Those of a sequence's keys that are seen from a position, before the mask. May be empty, with end < begin.
// Neither end ever falls as the position rises.
RANKCHECK_PORTABLE inline KeySpan visible_keys(const AttentionArgs& args, KeySpan keys, int64_t position) {
    int64_t begin = keys.begin;
    int64_t end = keys.end;
    if (args.chunk > 0) {
        const int64_t chunks = position < begin ? -1 : (position - begin) / args.chunk;
        if (begin + (chunks + 1) * args.chunk < end) end = begin + (chunks + 1) * args.chunk;
        if (chunks > 0) begin += chunks * args.chunk;
    }
    if (args.left >= 0 && position - args.left > begin) begin = position - args.left;
    if (args.right >= 0 && position + args.right < end) end = position + args.right + 1;
    return {static_cast<int>(begin < keys.end ? begin : keys.end), static_cast<int>(end)};
}

// One query in one run of a split-K pass.
struct RowKeys {
    KeySpan keys;
    int64_t position = 0;
};

RANKCHECK_PORTABLE inline RowKeys keys_of_split(const AttentionArgs& args, int query, int split) {
    const Sequence sequence = sequence_of(args, query);
    const int64_t position = int64_t{query} + sequence.shift;
    const KeySpan keys = visible_keys(args, sequence.keys, position);
    const auto cut = [&](int64_t part) { return static_cast<int>(part * args.kv_len / args.splits); };
    return {{keys.begin > cut(split) ? keys.begin : cut(split), keys.end < cut(split + 1) ? keys.end : cut(split + 1)},
            position};
}

// The next three end a row whose largest score is `top`, and whose weights exp(score - top) add up to `sum`. The sink
// joins it here, and so only once, however the keys were split.

// What to divide the weighted values by: 0 or infinity for a row of zeros.
RANKCHECK_PORTABLE inline float row_divisor(const AttentionArgs& args, int head, float top, float sum) {
    return (args.sinks == nullptr ? sum : sum + expf(args.sinks[head] - top)) / args.pages.v_scale;
}

RANKCHECK_PORTABLE inline float stated_lse(const AttentionArgs& args, float natural) {
    return natural == -INFINITY ? args.lse_empty : natural * args.lse_gain;
}

RANKCHECK_PORTABLE inline void write_lse(const AttentionArgs& args, int batch, int query, int head, float top,
                                         float sum) {
    if (args.lse == nullptr) return;
    float lse = top + logf(sum);
    if (args.sinks != nullptr && args.sinks_in_lse) {
        const float sink = args.sinks[head];
        lse = (sink > lse ? sink : lse) + log1pf(expf(-fabsf(sink - lse)));
    }
    args.lse[args.lse_strides.at(batch, query, head)] = stated_lse(args, lse);
}

// Decoding has too few rows to fill a GPU, so it splits the keys. Depends on the shape alone, so that every
// device sums in the same order.
RANKCHECK_PORTABLE inline int splits_for(int64_t q_len, int64_t kv_len, int64_t least_keys_per_split = 32) {
    constexpr int64_t kMostDecodeQueries = 4;
    constexpr int64_t kMostSplits = 32;
    const int64_t splits = kv_len / least_keys_per_split;
    if (q_len > kMostDecodeQueries || splits < 2) return 1;
    return static_cast<int>(splits < kMostSplits ? splits : kMostSplits);
}

// Gives the last key, which the last query sees under every causal mask and window, or the first for `top_left`.
// Only the device knows where a page is, so a paged call gives its last query.
inline Operand first_read(const AttentionArgs& args, DType dtype) {
    if (args.paged()) return {args.q + args.q_strides.at(0, args.q_len - 1, 0) * size_of(dtype), dtype, args.head_dim};
    return {args.v + args.v_strides.at(0, args.top_left ? 0 : args.kv_len - 1, 0) * size_of(dtype), dtype,
            args.value_dim()};
}

}  // namespace rankcheck::kernels
