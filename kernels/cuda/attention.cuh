// What the attention kernels have in common.
#pragma once

#include "kernels/attention.h"
#include "kernels/cuda/common.cuh"

namespace rankcheck::kernels::cuda {

constexpr float kHiddenScore = -INFINITY;

// What a row's scores depend on besides their keys.
struct ScoredRow {
    int64_t in_mask;
    float slope;
    int position;

    __device__ ScoredRow(const AttentionArgs& args, int batch, int64_t query, int head, int64_t own_position)
        : in_mask(args.mask_strides.at(batch, query, head)),
          slope(args.alibi_slopes != nullptr ? args.alibi_slopes[head] : 0),
          position(static_cast<int>(own_position)) {}
};

// The score of a visible key, from its dot product: scaled, capped, then biased and masked.
template <class T>
__device__ float finish_score(const AttentionArgs& args, float dot, const ScoredRow& row, int key) {
    float score = dot * args.scale;
    if (args.softcap > 0) score = args.softcap * tanhf(score / args.softcap);
    score -= row.slope * fabsf(static_cast<float>(key - row.position));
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

// What to subtract from scores. While a row has seen nothing its top is -inf, and -inf minus -inf is NaN.
__device__ inline float reference_point(float top) {
    return top == kHiddenScore ? 0 : top;
}

// attention_mma.cu: prefill on tensor cores.
bool suits_tensor_cores(const AttentionArgs& args);
void attend_on_tensor_cores(const AttentionArgs& args, void* stream);

}  // namespace rankcheck::kernels::cuda
