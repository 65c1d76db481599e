#include <algorithm>
#include <array>
#include <cmath>

#include "core/parallel.h"
#include "core/tensor.h"
#include "kernels/cpu/run.h"

namespace rankcheck::kernels::cpu {
namespace {

constexpr int kTile = 64;
constexpr float kHidden = -HUGE_VALF;

using Channels = std::array<float, kLargestHeadDim>;

// The state of an online softmax over some of a row's keys.
struct Partial {
    float top = kHidden;
    float sum = 0;
    Channels out{};

    // Moves the reference point of the exponentials up to `score`, which is finite.
    void raise_to(float score, int dim) {
        if (score <= top) return;
        const float keep = std::exp(top - score);
        top = score;
        sum *= keep;
        for (int d = 0; d < dim; ++d) out[d] *= keep;
    }

    void add(float score, float count, const float* values, int dim) {
        const float weight = std::exp(score - top);
        sum += weight * count;
#pragma omp simd
        for (int d = 0; d < dim; ++d) out[d] += weight * values[d];
    }
};

// One KV head, widened to fp32 once for all the queries that read it.
std::vector<float> widen(const AttentionArgs& args, const std::byte* data, const HeadStrides& strides, int batch,
                         int kv_head) {
    std::vector<float> result(int64_t{args.kv_len} * args.head_dim);
    for (int64_t token = 0; token < args.kv_len; ++token) {
        for (int d = 0; d < args.head_dim; ++d) {
            result[token * args.head_dim + d] =
                static_cast<float>(load(args.dtype, data, strides.at(batch, token, kv_head) + d));
        }
    }
    return result;
}

class HeadAttention {
  public:
    HeadAttention(const AttentionArgs& args, int batch, int kv_head)
        : args_(args),
          batch_(batch),
          k_(widen(args, args.k, args.k_strides, batch, kv_head)),
          v_(widen(args, args.v, args.v_strides, batch, kv_head)) {}

    void attend(int query, int head) const {
        const int dim = args_.head_dim;
        const int64_t row = args_.q_strides.at(batch_, query, head);
        Channels q{};
        for (int d = 0; d < dim; ++d) q[d] = static_cast<float>(load(args_.dtype, args_.q, row + d));

        Partial merged;
        for (int split = 0; split < args_.splits; ++split) {
            const Partial part =
                scan(q, args_.mask_strides.at(batch_, query, head), keys_of_split(args_, query, split));
            if (part.sum == 0) continue;
            merged.raise_to(part.top, dim);
            merged.add(part.top, part.sum, part.out.data(), dim);
        }
        for (int d = 0; d < dim; ++d) {
            store(args_.dtype, args_.out, row + d, merged.sum == 0 ? 0 : merged.out[d] / merged.sum);
        }
    }

  private:
    float score(const Channels& q, int64_t mask_row, int key) const {
        const float* k = &k_[int64_t{key} * args_.head_dim];
        float dot = 0;
#pragma omp simd reduction(+ : dot)
        for (int d = 0; d < args_.head_dim; ++d) dot += q[d] * k[d];
        float result = dot * args_.scale;
        if (args_.softcap > 0) result = args_.softcap * std::tanh(result / args_.softcap);
        const int64_t at = mask_row + key * args_.mask_key_stride;
        switch (args_.mask_kind) {
            case MaskKind::Additive: return result + static_cast<float>(load(args_.dtype, args_.mask, at));
            case MaskKind::Integer: return load(DType::Int32, args_.mask, at) == 0 ? kHidden : result;
            case MaskKind::Bool: return load(DType::Bool, args_.mask, at) == 0 ? kHidden : result;
            default: return result;
        }
    }

    Partial scan(const Channels& q, int64_t mask_row, KeySpan keys) const {
        Partial state;
        std::array<float, kTile> scores{};
        for (int64_t first = keys.begin; first < keys.end; first += kTile) {
            const auto count = static_cast<int>(std::min<int64_t>(kTile, keys.end - first));
            for (int j = 0; j < count; ++j) scores[j] = score(q, mask_row, static_cast<int>(first + j));
            state.raise_to(*std::max_element(scores.begin(), scores.begin() + count), args_.head_dim);
            for (int j = 0; j < count; ++j) {
                if (scores[j] != kHidden) state.add(scores[j], 1, &v_[(first + j) * args_.head_dim], args_.head_dim);
            }
        }
        return state;
    }

    const AttentionArgs& args_;
    int batch_;
    std::vector<float> k_;
    std::vector<float> v_;
};

}  // namespace

std::string_view run(const AttentionArgs& args) {
    for (int batch = 0; batch < args.batch; ++batch) {
        for (int head = 0; head < args.heads;) {
            const int kv_head = args.kv_head(head);
            const HeadAttention attention(args, batch, kv_head);
            for (; head < args.heads && args.kv_head(head) == kv_head; ++head) {
                parallel_for(args.q_len, [&](int64_t query) { attention.attend(static_cast<int>(query), head); });
            }
        }
    }
    return args.splits > 1 ? "attention_split_k" : "attention_online";
}

}  // namespace rankcheck::kernels::cpu
