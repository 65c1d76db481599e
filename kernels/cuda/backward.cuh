// What the kernels of attention's backward pass have in common.
#pragma once

#include "kernels/attention_backward.h"
#include "kernels/cuda/attention.cuh"

namespace rankcheck::kernels::cuda {

struct PairWeights {
    float p = 0;
    float ds = 0;  // before the scale
};

// Of a query and a key in its sight, from q . k and from dP less the row's delta.
template <class T>
__device__ PairWeights weights_of_pair(const AttentionArgs& args, Row row, int shift, int key, float dot, float lse,
                                       float centred) {
    const ScoredRow scored(args, row.batch, row.query, row.head, int64_t{row.query} + shift);
    float score = dot * args.scale;
    float slope = 1;
    if (args.softcap > 0) {
        const float tanh = tanhf(score / args.softcap);
        score = args.softcap * tanh;
        slope -= tanh * tanh;
    }
    score = masked_score<T>(args, scored.with_alibi(score, key), scored, key);
    if (score == kHiddenScore) return {};
    const float p = fast_exp2((score - lse) * kLog2E);
    return {p, p * centred * slope};
}

// backward_mma.cu. Each row's delta must be there already.
bool backward_suits_tensor_cores(const AttentionBackwardArgs& args);
void backward_on_tensor_cores(const AttentionBackwardArgs& args, void* stream);

}  // namespace rankcheck::kernels::cuda
