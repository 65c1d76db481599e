// Attention for any type and head size, one warp to a row, and split-K decoding on top of it.
#include "kernels/attention.h"
#include "kernels/cuda/attention.cuh"
#include "kernels/launch.h"

namespace rankcheck::kernels::cuda {
namespace {

constexpr int kRowsPerBlock = 4;
constexpr int kFloatsPerWarp = kLargestHeadDim + kWarp;  // q, then the weights of a tile
constexpr int kUsualValueDim = 256;  // larger heads take more registers, and so have kernels of their own

struct Row {
    int batch;
    int query;
    int head;
};

__device__ Row row_at(const AttentionArgs& args, int64_t index) {
    return {static_cast<int>(index / args.heads / args.q_len), static_cast<int>(index / args.heads % args.q_len),
            static_cast<int>(index % args.heads)};
}

// An online softmax. Lane l holds channels l, l + 32, ..., and its own part of the sum.
template <int kValueDim>
struct Softmax {
    static constexpr int kChannelsPerLane = kValueDim / kWarp;

    float top = kHiddenScore;
    float sum = 0;
    float out[kChannelsPerLane] = {};

    __device__ void raise_to(float score) {
        const float new_top = fmaxf(top, score);
        const float keep = expf(top - reference_point(new_top));
        top = new_top;
        sum *= keep;
#pragma unroll
        for (float& channel : out) channel *= keep;
    }

    template <class T>
    __device__ void add(float weight, const T* values, int dim, int lane) {
#pragma unroll
        for (int i = 0; i < kChannelsPerLane; ++i) {
            if (lane + i * kWarp < dim) out[i] += weight * to_float(values[lane + i * kWarp]);
        }
    }

    template <class T>
    __device__ void store(T* target, float divisor, int dim, int lane) const {
#pragma unroll
        for (int i = 0; i < kChannelsPerLane; ++i) {
            if (lane + i * kWarp < dim) target[lane + i * kWarp] = from_float<T>(divisor == 0 ? 0 : out[i] / divisor);
        }
    }

    template <class T>
    __device__ void finish(const AttentionArgs& args, Row row, int lane) const {
        store(as<T>(args.out) + args.out_strides.at(row.batch, row.query, row.head),
              row_divisor(args, row.head, top, sum), args.value_dim(), lane);
        if (lane == 0) write_lse(args, row.batch, row.query, row.head, top, sum);
    }
};

// A tile is 32 keys: each lane scores one, and then all lanes add up its values.
template <class T, int kValueDim>
__device__ Softmax<kValueDim> scan_keys(const AttentionArgs& args, Row row, int split, int lane) {
    const RowKeys seen = keys_of_split(args, row.query, split);
    const KeySpan keys = seen.keys;
    const ScoredRow scored(args, row.batch, row.query, row.head, seen.position);
    float* q = as<float>(shared_memory()) + size_t{threadIdx.x} / kWarp * kFloatsPerWarp;
    float* weights = q + kLargestHeadDim;
    const T* own_q = as<T>(args.q) + args.q_strides.at(row.batch, row.query, row.head);
    for (int d = lane; d < args.head_dim; d += kWarp) q[d] = to_float(own_q[d]);
    __syncwarp();

    const T* k = as<T>(args.k) + args.k_strides.at(row.batch, 0, args.kv_head(row.head));
    const T* v = as<T>(args.v) + args.v_strides.at(row.batch, 0, args.kv_head(row.head));
    Softmax<kValueDim> state;
    for (int64_t first = keys.begin; first < keys.end; first += kWarp) {
        const int64_t key = first + lane;
        float score = kHiddenScore;
        if (key < keys.end) {
            float dot = 0;
            for (int d = 0; d < args.head_dim; ++d) dot += q[d] * to_float(k[key * args.k_strides.token + d]);
            score = finish_score<T>(args, dot, scored, static_cast<int>(key));
        }
        state.raise_to(lanes_max(score, kWarp));
        weights[lane] = expf(score - reference_point(state.top));
        state.sum += weights[lane];
        __syncwarp();
        for (int j = 0; j < kWarp && first + j < keys.end; ++j) {
            state.add(weights[j], v + (first + j) * args.v_strides.token, args.value_dim(), lane);
        }
        __syncwarp();
    }
    state.sum = lanes_sum(state.sum, kWarp);
    return state;
}

template <class T, int kValueDim>
__global__ void attention_kernel(AttentionArgs args) {
    const int lane = static_cast<int>(threadIdx.x % kWarp);
    for (int64_t item = thread_in_grid() / kWarp; item < args.rows() * args.splits; item += threads_in_grid() / kWarp) {
        const Row row = row_at(args, item / args.splits);
        const auto state = scan_keys<T, kValueDim>(args, row, static_cast<int>(item % args.splits), lane);
        if (args.splits == 1) {
            state.template finish<T>(args, row, lane);
            continue;
        }
        float* partial = args.partials + item * (2 + args.value_dim());
        if (lane == 0) {
            partial[0] = state.top;
            partial[1] = state.sum;
        }
        state.store(partial + 2, 1, args.value_dim(), lane);
    }
}

// The log-sum-exp merge of a row's splits.
template <class T, int kValueDim>
__global__ void merge_kernel(AttentionArgs args) {
    const int lane = static_cast<int>(threadIdx.x % kWarp);
    for (int64_t index = thread_in_grid() / kWarp; index < args.rows(); index += threads_in_grid() / kWarp) {
        Softmax<kValueDim> merged;
        for (int split = 0; split < args.splits; ++split) {
            const float* partial = args.partials + (index * args.splits + split) * (2 + args.value_dim());
            merged.raise_to(partial[0]);
            const float weight = expf(partial[0] - reference_point(merged.top));
            merged.sum += weight * partial[1];
            merged.add(weight, partial + 2, args.value_dim(), lane);
        }
        merged.template finish<T>(args, row_at(args, index), lane);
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
