// Attention for any type and head size, one warp to a row, and split-K decoding on top of it.
#include "kernels/attention.h"
#include "kernels/cuda/attention_warp.cuh"
#include "kernels/launch.h"

namespace rankcheck::kernels::cuda {
namespace {

constexpr int kUsualValueDim = 256;  // larger heads take more registers, and so have kernels of their own

__device__ Row row_at(const AttentionArgs& args, int64_t index) {
    return {static_cast<int>(index / args.heads / args.q_len), static_cast<int>(index / args.heads % args.q_len),
            static_cast<int>(index % args.heads)};
}

template <class T, int kValueDim>
__global__ void attention_kernel(AttentionArgs args) {
    for (int64_t item = thread_in_grid() / kWarp; item < args.rows() * args.splits; item += threads_in_grid() / kWarp) {
        const Row row = row_at(args, item / args.splits);
        const int kv_head = args.kv_head(row.head);
        attend_by_warp<T, kValueDim>(args, row, static_cast<int>(item % args.splits),
                                     [&](const std::byte* array, const HeadStrides& strides, int key) {
                                         return as<T>(array) + strides.at(row.batch, key, kv_head);
                                     });
    }
}

template <class T, int kValueDim>
__global__ void merge_kernel(AttentionArgs args) {
    for (int64_t index = thread_in_grid() / kWarp; index < args.rows(); index += threads_in_grid() / kWarp) {
        merge_by_warp<T, kValueDim>(args, row_at(args, index));
    }
}

template <class T, int kValueDim>
void attend_by_warps(const AttentionArgs& args, void* stream) {
    constexpr int kThreads = kRowsPerBlock * kWarp;
    launch("attention", attention_kernel<T, kValueDim>, blocks_for(args.rows() * args.splits, kRowsPerBlock), kThreads,
           sizeof(float) * kRowsPerBlock * kFloatsPerWarp, stream, args);
    if (args.splits == 1) return;
    launch("attention_merge", merge_kernel<T, kValueDim>, blocks_for(args.rows(), kRowsPerBlock), kThreads, 0, stream,
           args);
}

}  // namespace

std::string_view queue_attention(const AttentionArgs& args, void* stream) {
    if (args.paged()) return queue_paged_attention(args, stream);
    if (suits_tensor_cores(args)) {
        attend_on_tensor_cores(args, stream);
        return "attention_mma";
    }
    with_element_type(args.dtype, [&]<class T>(T) {
        args.value_dim() <= kUsualValueDim ? attend_by_warps<T, kUsualValueDim>(args, stream)
                                           : attend_by_warps<T, kLargestHeadDim>(args, stream);
    });
    return args.splits > 1 ? "attention_split_k" : "attention_online";
}

const Registration kAttentionKernel("cuda", queue_attention);

}  // namespace rankcheck::kernels::cuda
