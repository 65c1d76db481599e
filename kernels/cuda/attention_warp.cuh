// Attention with one warp to a row, for any type and head size, and the merge of a row's splits.
#pragma once

#include "kernels/cuda/attention.cuh"

namespace rankcheck::kernels::cuda {

constexpr int kRowsPerBlock = 4;
constexpr int kFloatsPerWarp = kLargestHeadDim + kWarp;  // of shared memory: q, then the weights of a tile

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

    template <class Values>
    __device__ void add(float weight, Values values, int dim, int lane) {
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
        const int64_t at = args.out_strides.at(row.batch, row.query, row.head);
        const float divisor = row_divisor(args, row.head, top, sum);
        args.fp32_out ? store(as<float>(args.out) + at, divisor, args.value_dim(), lane)
                      : store(as<T>(args.out) + at, divisor, args.value_dim(), lane);
        if (lane == 0) write_lse(args, row.batch, row.query, row.head, top, sum);
    }
};

// Writes the row's output, or its partial result if the call has splits. cached(array, strides, key) gives the
// channels of a key in k or in v. A tile is 32 keys: each lane scores one, and then all lanes add up its values.
template <class T, int kValueDim, class Cached>
__device__ void attend_by_warp(const AttentionArgs& args, Row row, int split, const Cached& cached) {
    const int lane = static_cast<int>(threadIdx.x % kWarp);
    const RowKeys seen = keys_of_split(args, row.query, split);
    const KeySpan keys = seen.keys;
    const ScoredRow scored(args, row.batch, row.query, row.head, seen.position);
    float* q = as<float>(shared_memory()) + size_t{threadIdx.x} / kWarp * kFloatsPerWarp;
    float* weights = q + kLargestHeadDim;
    const T* own_q = as<T>(args.q) + args.q_strides.at(row.batch, row.query, row.head);
    for (int d = lane; d < args.head_dim; d += kWarp) q[d] = to_float(own_q[d]);
    __syncwarp();

    Softmax<kValueDim> state;
    for (int64_t first = keys.begin; first < keys.end; first += kWarp) {
        float score = kHiddenScore;
        if (first + lane < keys.end) {
            const auto key = static_cast<int>(first + lane);
            const auto k = cached(args.k, args.k_strides, key);
            float dot = 0;
            for (int d = 0; d < args.head_dim; ++d) dot += q[d] * to_float(k[d]);
            score = finish_score<T>(args, dot, scored, key);
        }
        state.raise_to(lanes_max(score, kWarp));
        weights[lane] = expf(score - reference_point(state.top));
        state.sum += weights[lane];
        __syncwarp();
        for (int j = 0; j < kWarp && first + j < keys.end; ++j) {
            state.add(weights[j], cached(args.v, args.v_strides, static_cast<int>(first + j)), args.value_dim(), lane);
        }
        __syncwarp();
    }
    state.sum = lanes_sum(state.sum, kWarp);
    if (args.splits == 1) return state.template finish<T>(args, row, lane);
    float* partial = partial_of(args, row, split);
    if (lane == 0) {
        partial[0] = state.top;
        partial[1] = state.sum;
    }
    state.store(partial + 2, 1, args.value_dim(), lane);
}

// The log-sum-exp merge of a row's splits.
template <class T, int kValueDim>
__device__ void merge_by_warp(const AttentionArgs& args, Row row) {
    const int lane = static_cast<int>(threadIdx.x % kWarp);
    Softmax<kValueDim> merged;
    for (int split = 0; split < args.splits; ++split) {
        const float* partial = partial_of(args, row, split);
        merged.raise_to(partial[0]);
        const float weight = expf(partial[0] - reference_point(merged.top));
        merged.sum += weight * partial[1];
        merged.add(weight, partial + 2, args.value_dim(), lane);
    }
    merged.template finish<T>(args, row, lane);
}

}  // namespace rankcheck::kernels::cuda
