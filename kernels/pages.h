// How a paged attention call falls into requests, and those into tiles of work.
//
// All of it follows from a request's own lengths. So a request is summed in the same order, and gets the same bits,
// whatever else is in the batch.
#pragma once

#include "kernels/attention.h"

namespace rankcheck::kernels {

// A row is one query of one head. A tile has so many rows that read the same KV head, and one split of their keys.
constexpr int kPagedTileRows = 16;

RANKCHECK_PORTABLE inline int paged_splits(int64_t q_len, int64_t kv_len) {
    constexpr int64_t kLeastKeysPerSplit = 256;
    return splits_for(q_len, kv_len, kLeastKeysPerSplit);
}

// Of one request and KV head.
RANKCHECK_PORTABLE inline int64_t paged_tiles(int64_t q_len, int64_t kv_len, int64_t heads_per_kv) {
    return (q_len * heads_per_kv + kPagedTileRows - 1) / kPagedTileRows * paged_splits(q_len, kv_len);
}

// The call of one request alone, whose queries and keys count from 0. Its scale includes that of the keys.
RANKCHECK_PORTABLE inline AttentionArgs request_of(const AttentionArgs& all, int index) {
    const Sequence own = sequence_at(all, index);
    const int64_t element_bytes = all.dtype == DType::Fp32 ? 4 : 2;
    AttentionArgs one = all;
    one.q += own.queries.begin * all.q_strides.token * element_bytes;
    one.out += own.queries.begin * all.out_strides.token * element_bytes;
    if (all.lse != nullptr) one.lse += own.queries.begin * all.lse_strides.token;
    one.q_len = own.queries.end - own.queries.begin;
    one.kv_len = own.keys.end - own.keys.begin;
    one.cu_seqlens = one.cu_seqlens_k = nullptr;
    one.sequences = 1;
    one.scale *= all.pages.k_scale;
    one.splits = paged_splits(one.q_len, one.kv_len);
    one.partials += int64_t{all.pages.first_partials[index]} * all.heads * (2 + all.value_dim());
    one.pages.table += int64_t{index} * all.pages.pitch;
    return one;
}

}  // namespace rankcheck::kernels
