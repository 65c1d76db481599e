// What the kernels of paged attention have in common.
#pragma once

#include "kernels/cuda/attention.cuh"
#include "kernels/pages.h"

namespace rankcheck::kernels::cuda {

constexpr int kPagedThreads = 4 * kWarp;

// A block's work. Its rows go through the query heads of one KV head, and then on to the next query.
struct PagedTile {
    AttentionArgs request;
    int kv_head;
    int split;
    int64_t first_row;
    int rows;

    // Neighbouring blocks have the heads of the same keys, which may share a page of DRAM.
    __device__ static PagedTile of_block(const AttentionArgs& all) {
        const int kv_heads = all.heads / all.heads_per_kv;
        const int tile = static_cast<int>(blockIdx.x) / kv_heads;
        const int index = interval_of(all.pages.first_tiles, all.sequences, tile);
        const AttentionArgs request = request_of(all, index);
        const int own = tile - all.pages.first_tiles[index];
        const int64_t first_row = int64_t{own / request.splits} * kPagedTileRows;
        const int64_t left = int64_t{request.q_len} * all.heads_per_kv - first_row;
        return {request, static_cast<int>(blockIdx.x) % kv_heads, own % request.splits, first_row,
                left < kPagedTileRows ? static_cast<int>(left) : kPagedTileRows};
    }

    __device__ Row row(int index) const {
        const int group = request.heads_per_kv;
        const auto query = static_cast<int>((first_row + index) / group);
        return {0, query, kv_head * group + static_cast<int>(first_row + index - int64_t{query} * group)};
    }
};

inline unsigned paged_blocks(const AttentionArgs& args) {
    return static_cast<unsigned>(args.pages.tiles * (args.heads / args.heads_per_kv));
}

// paged_mma.cu
bool pages_suit_tensor_cores(const AttentionArgs& args);
void attend_pages_on_tensor_cores(const AttentionArgs& args, void* stream);

}  // namespace rankcheck::kernels::cuda
