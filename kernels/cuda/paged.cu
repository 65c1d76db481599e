// Paged attention for any type and head size, one warp to a row, and the merge of every paged kernel's splits.
#include "kernels/cuda/attention_warp.cuh"
#include "kernels/cuda/codes.cuh"
#include "kernels/cuda/paged.cuh"

namespace rankcheck::kernels::cuda {
namespace {

// The channels of one key, in a cache of T or of fp8.
template <class T>
struct CachedRow {
    const std::byte* array;
    int64_t first;
    DType format;

    __device__ float operator[](int channel) const {
        if (!is_fp8(format)) return to_float(as<T>(array)[first + channel]);
        const uint8_t code = as<uint8_t>(array)[first + channel];
        return format == DType::Fp8E4M3 ? Fp8Code<__NV_E4M3>::decode(code) : Fp8Code<__NV_E5M2>::decode(code);
    }
};

template <class T>
__global__ void paged_kernel(AttentionArgs all) {
    const PagedTile tile = PagedTile::of_block(all);
    const auto cached = [&](const std::byte* array, const HeadStrides& strides, int key) {
        return CachedRow<T>{array, tile.request.pages.at(strides, key, tile.kv_head), all.pages.format};
    };
    for (int index = static_cast<int>(threadIdx.x) / kWarp; index < tile.rows; index += kRowsPerBlock) {
        attend_by_warp<T, kLargestHeadDim>(tile.request, tile.row(index), tile.split, cached);
    }
}

template <class T, int kValueDim>
__global__ void paged_merge_kernel(AttentionArgs all) {
    for (int64_t row = thread_in_grid() / kWarp; row < all.rows(); row += threads_in_grid() / kWarp) {
        const auto query = static_cast<int>(row / all.heads);
        const int index = interval_of(all.cu_seqlens, all.sequences, query);
        const AttentionArgs request = request_of(all, index);
        if (request.splits == 1) continue;
        merge_by_warp<T, kValueDim>(request, {0, query - all.cu_seqlens[index], static_cast<int>(row % all.heads)});
    }
}

}  // namespace

std::string_view queue_paged_attention(const AttentionArgs& args, void* stream) {
    constexpr int kUsualHead = 128;
    if (args.pages.format != args.dtype && !is_fp8(args.pages.format)) refuse_type("reads pages of", args.pages.format);
    const bool on_tensor_cores = pages_suit_tensor_cores(args);
    if (on_tensor_cores) attend_pages_on_tensor_cores(args, stream);
    with_element_type(args.dtype, [&]<class T>(T) {
        if (!on_tensor_cores) {
            launch("paged", paged_kernel<T>, paged_blocks(args), kPagedThreads,
                   sizeof(float) * kRowsPerBlock * kFloatsPerWarp, stream, args);
        }
        if (args.splits == 1) return;
        launch(
            "paged_merge",
            args.value_dim() <= kUsualHead ? paged_merge_kernel<T, kUsualHead> : paged_merge_kernel<T, kLargestHeadDim>,
            blocks_for(args.rows(), kRowsPerBlock), kPagedThreads, 0, stream, args);
    });
    return on_tensor_cores ? "paged_mma" : "paged_online";
}

}  // namespace rankcheck::kernels::cuda
