// Attention's backward pass for any type and head size, with one warp to a query and then one to a key.
#include "kernels/cuda/backward.cuh"
#include "kernels/launch.h"

namespace rankcheck::kernels::cuda {
namespace {

constexpr int kLinesPerBlock = 4;
constexpr int kFloatsPerLine = 2 * kLargestHeadDim + 2 * kWarp;  // of shared memory: two rows, and a tile's weights
constexpr int kChannelsOfLane = kLargestHeadDim / kWarp;

template <class T>
__global__ void delta_kernel(AttentionBackwardArgs args) {
    const AttentionArgs& call = args.forward;
    const int lane = static_cast<int>(threadIdx.x % kWarp);
    for (int64_t row = thread_in_grid() / kWarp; row < call.rows(); row += threads_in_grid() / kWarp) {
        const int64_t token = row / call.heads;
        const int64_t at = call.out_strides.at(token / call.q_len, token % call.q_len, row % call.heads);
        float sum = 0;
        for (int d = lane; d < call.value_dim(); d += kWarp) {
            sum += to_float(as<T>(call.out)[at + d]) * to_float(as<T>(args.dout)[at + d]);
        }
        sum = lanes_sum(sum, kWarp);
        if (lane == 0) args.delta[call.lse_strides.at(token / call.q_len, token % call.q_len, row % call.heads)] = sum;
    }
}

// The rows of q or k, and of dout or v, for one head.
template <class T>
struct HeadRows {
    __device__ HeadRows(const AttentionBackwardArgs& args, bool of_keys, int batch, int head)
        : score_strides(of_keys ? args.forward.k_strides : args.forward.q_strides),
          value_strides(of_keys ? args.forward.v_strides : args.forward.out_strides),
          scores(as<T>(of_keys ? args.forward.k : args.forward.q) + score_strides.at(batch, 0, head)),
          values(as<T>(of_keys ? args.forward.v : args.dout) + value_strides.at(batch, 0, head)) {}

    __device__ const T* score_row(int64_t token) const { return scores + token * score_strides.token; }
    __device__ const T* value_row(int64_t token) const { return values + token * value_strides.token; }

    HeadStrides score_strides;
    HeadStrides value_strides;
    const T* scores;
    const T* values;
};

// Lane l holds channels l, l + 32, and so on.
struct LaneSums {
    float sums[kChannelsOfLane] = {};

    template <class T>
    __device__ void add(float weight, const T* row, int dim, int lane) {
#pragma unroll
        for (int i = 0; i < kChannelsOfLane; ++i) {
            if (lane + i * kWarp < dim) sums[i] += weight * to_float(row[lane + i * kWarp]);
        }
    }

    __device__ void add_to(float* target, float scale, int dim, int lane) const {
#pragma unroll
        for (int i = 0; i < kChannelsOfLane; ++i) {
            if (lane + i * kWarp < dim) target[lane + i * kWarp] += scale * sums[i];
        }
    }
};

template <class T>
__device__ float dot_with(const float* own, const T* row, int dim) {
    float sum = 0;
    for (int d = 0; d < dim; ++d) sum += own[d] * to_float(row[d]);
    return sum;
}

// A tile is 32 terms: each lane weighs one, and then all lanes add up its rows.
template <class T, bool kOfKeys>
__device__ void sum_line(const AttentionBackwardArgs& args, int batch, int line, int own_head) {
    const AttentionArgs& call = args.forward;
    const int lane = static_cast<int>(threadIdx.x % kWarp);
    float* score_row = as<float>(shared_memory()) + size_t{threadIdx.x} / kWarp * kFloatsPerLine;
    float* value_row = score_row + kLargestHeadDim;
    auto* weights = reinterpret_cast<PairWeights*>(value_row + kLargestHeadDim);
    const HeadRows<T> own(args, kOfKeys, batch, own_head);
    for (int d = lane; d < call.head_dim; d += kWarp) score_row[d] = to_float(own.score_row(line)[d]);
    for (int d = lane; d < call.value_dim(); d += kWarp) value_row[d] = to_float(own.value_row(line)[d]);
    __syncwarp();

    const Sequence sequence = kOfKeys ? sequence_of_key(call, line) : sequence_of(call, line);
    const KeySpan terms = terms_of_line(call, sequence, kOfKeys, line);
    const KeySpan heads = kOfKeys ? heads_reading(call, own_head) : KeySpan{own_head, own_head + 1};
    LaneSums of_scores;
    LaneSums of_values;
    for (int head = heads.begin; head < heads.end; ++head) {
        const HeadRows<T> other(args, !kOfKeys, batch, kOfKeys ? head : call.kv_head(head));
        for (int64_t first = terms.begin; first < terms.end; first += kWarp) {
            if (first + lane < terms.end) {
                const auto term = static_cast<int>(first + lane);
                const Row row{batch, kOfKeys ? term : line, head};
                const int64_t at = call.lse_strides.at(batch, row.query, head);
                weights[lane] =
                    weights_of_pair<T>(call, row, sequence.shift, kOfKeys ? line : term,
                                       dot_with(score_row, other.score_row(term), call.head_dim), args.natural_lse(at),
                                       dot_with(value_row, other.value_row(term), call.value_dim()) - args.delta[at]);
            }
            __syncwarp();
            for (int j = 0; j < kWarp && first + j < terms.end; ++j) {
                of_scores.add(weights[j].ds, other.score_row(first + j), call.head_dim, lane);
                if (kOfKeys) of_values.add(weights[j].p, other.value_row(first + j), call.value_dim(), lane);
            }
            __syncwarp();
        }
    }
    of_scores.add_to((kOfKeys ? args.dk : args.dq) + own.score_strides.at(batch, line, own_head), call.scale,
                     call.head_dim, lane);
    if (kOfKeys) of_values.add_to(args.dv + own.value_strides.at(batch, line, own_head), 1, call.value_dim(), lane);
}

template <class T, bool kOfKeys>
__global__ void backward_kernel(AttentionBackwardArgs args) {
    const int lines = kOfKeys ? args.forward.kv_len : args.forward.q_len;
    const int heads = kOfKeys ? args.kv_heads() : args.forward.heads;
    for (int64_t item = thread_in_grid() / kWarp; item < int64_t{args.forward.batch} * lines * heads;
         item += threads_in_grid() / kWarp) {
        sum_line<T, kOfKeys>(args, static_cast<int>(item / heads / lines), static_cast<int>(item / heads % lines),
                             static_cast<int>(item % heads));
    }
}

}  // namespace

std::string_view queue_attention_backward(const AttentionBackwardArgs& args, void* stream) {
    constexpr int kThreads = kLinesPerBlock * kWarp;
    constexpr size_t kSharedBytes = sizeof(float) * kLinesPerBlock * kFloatsPerLine;
    const AttentionArgs& call = args.forward;
    const bool on_tensor_cores = backward_suits_tensor_cores(args);
    with_element_type(call.dtype, [&]<class T>(T) {
        const unsigned query_blocks = blocks_for(call.rows(), kLinesPerBlock);
        launch("backward_delta", delta_kernel<T>, query_blocks, kThreads, 0, stream, args);
        if (on_tensor_cores) return backward_on_tensor_cores(args, stream);
        launch("backward_dq", backward_kernel<T, false>, query_blocks, kThreads, kSharedBytes, stream, args);
        launch("backward_dkv", backward_kernel<T, true>,
               blocks_for(int64_t{call.batch} * call.kv_len * args.kv_heads(), kLinesPerBlock), kThreads, kSharedBytes,
               stream, args);
    });
    return !on_tensor_cores ? "backward_two_pass" : args.deterministic ? "backward_mma" : "backward_mma_atomic";
}

const Registration kAttentionBackwardKernel("cuda", queue_attention_backward);

}  // namespace rankcheck::kernels::cuda
