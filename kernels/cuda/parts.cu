#include "kernels/cuda/common.cuh"
#include "kernels/launch.h"
#include "kernels/parts.h"

namespace rankcheck::kernels::cuda {
namespace {

constexpr int kPartThreads = 128;

// One warp to a row.
template <class T>
__global__ void merge_parts_kernel(MergeArgs args) {
    const int lane = static_cast<int>(threadIdx.x % kWarp);
    for (int64_t row = thread_in_grid() / kWarp; row < args.rows; row += threads_in_grid() / kWarp) {
        const float earlier = args.earlier.lse != nullptr ? args.earlier.lse[row] : -INFINITY;
        const float own = args.part.lse[row];
        const float top = fmaxf(earlier, own);
        const float of_earlier = earlier == -INFINITY ? 0 : expf(earlier - top);
        const float of_own = own == -INFINITY ? 0 : expf(own - top);
        const float sum = of_earlier + of_own;
        for (int64_t at = row * args.dim + lane; at < (row + 1) * args.dim; at += kWarp) {
            const float value = (of_earlier == 0 ? 0 : of_earlier * args.earlier.out[at]) +
                                (of_own == 0 ? 0 : of_own * args.part.out[at]);
            as<T>(args.out)[at] = from_float<T>(sum == 0 ? 0 : value / sum);
        }
        __syncwarp();  // every lane has read the lse that this may replace
        if (lane == 0) args.lse[row] = (top + logf(sum)) * args.lse_gain;
    }
}

template <class T>
__global__ void add_parts_kernel(AddArgs args) {
    for (int64_t index = thread_in_grid(); index < args.rows * args.columns; index += threads_in_grid()) {
        const int64_t row = index / args.columns;
        const int64_t column = index % args.columns;
        float sum = 0;
        for (int part = 0; part < args.parts; ++part) {
            sum += args.source[part * args.part_pitch + row * args.source_pitch + column];
        }
        as<T>(args.target)[row * args.target_pitch + column] = from_float<T>(sum);
    }
}

}  // namespace

std::string_view queue_merge(const MergeArgs& args, void* stream) {
    with_element_type(args.dtype, [&]<class T>(T) {
        launch("merge", merge_parts_kernel<T>, blocks_for(args.rows, kPartThreads / kWarp), kPartThreads, 0, stream,
               args);
    });
    return "merge";
}

std::string_view queue_add(const AddArgs& args, void* stream) {
    constexpr int kElementsPerThread = 8;
    with_element_type(args.dtype, [&]<class T>(T) {
        launch("add", add_parts_kernel<T>, blocks_for(args.rows * args.columns, kElementsPerThread * kPartThreads),
               kPartThreads, 0, stream, args);
    });
    return "add";
}

const Registration kMergeKernel("cuda", queue_merge);
const Registration kAddKernel("cuda", queue_add);

}  // namespace rankcheck::kernels::cuda
