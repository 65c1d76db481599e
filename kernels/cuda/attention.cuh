// What the attention kernels have in common.
#pragma once

#include "kernels/attention.h"
#include "kernels/cuda/common.cuh"

namespace rankcheck::kernels::cuda {

constexpr float kHiddenScore = -INFINITY;
constexpr float kLog2E = 1.4426950408889634F;

struct Row {
    int batch;
    int query;
    int head;
};

// What a row's scores depend on besides their keys.
struct ScoredRow {
    int64_t in_mask;
    float slope;
    int position;

    __device__ ScoredRow(const AttentionArgs& args, int batch, int64_t query, int head, int64_t own_position)
        : in_mask(args.mask_strides.at(batch, query, head)),
          slope(args.alibi_slopes != nullptr ? args.alibi_slopes[head] : 0),
          position(static_cast<int>(own_position)) {}

    __device__ float with_alibi(float score, int key) const {
        return score - slope * fabsf(static_cast<float>(key - position));
    }
};

// The score of a visible key, from its dot product: scaled, capped, then biased.
__device__ inline float biased_score(const AttentionArgs& args, float dot, const ScoredRow& row, int key) {
    float score = dot * args.scale;
    if (args.softcap > 0) score = args.softcap * tanhf(score / args.softcap);
    return row.with_alibi(score, key);
}

template <class T>
__device__ float masked_score(const AttentionArgs& args, float score, const ScoredRow& row, int key) {
    const int64_t at = row.in_mask + key * args.mask_key_stride;
    switch (args.mask_kind) {
        case MaskKind::Additive: return score + to_float(as<T>(args.mask)[at]);
        case MaskKind::AdditiveFp32: return score + as<float>(args.mask)[at];
        case MaskKind::Integer: return as<int32_t>(args.mask)[at] == 0 ? kHiddenScore : score;
        case MaskKind::Bool: return as<uint8_t>(args.mask)[at] == 0 ? kHiddenScore : score;
        case MaskKind::None: break;
    }
    return score;
}

template <class T>
__device__ float finish_score(const AttentionArgs& args, float dot, const ScoredRow& row, int key) {
    return masked_score<T>(args, biased_score(args, dot, row, key), row, key);
}

// What to subtract from scores. While a row has seen nothing its top is -inf, and -inf minus -inf is NaN.
__device__ inline float reference_point(float top) {
    return top == kHiddenScore ? 0 : top;
}

__device__ inline float* partial_of(const AttentionArgs& args, Row row, int split) {
    const int64_t index = (int64_t{row.batch} * args.q_len + row.query) * args.heads + row.head;
    return args.partials + (index * args.splits + split) * (2 + args.value_dim());
}

template <class T>
__device__ uint32_t pack_pair(float low, float high) {
    const T pair[2] = {from_float<T>(low), from_float<T>(high)};
    uint32_t word = 0;
    memcpy(&word, pair, sizeof word);
    return word;
}

// paged.cu
std::string_view queue_paged_attention(const AttentionArgs& args, void* stream);

// attention_mma.cu: prefill on tensor cores.
bool suits_tensor_cores(const AttentionArgs& args);
void attend_on_tensor_cores(const AttentionArgs& args, void* stream);

}  // namespace rankcheck::kernels::cuda
