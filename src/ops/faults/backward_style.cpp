#include "ops/faults/backward_style.h"

#include <numeric>

#include "core/parallel.h"
#include "ops/faults/attention_style.h"

namespace rankcheck {
namespace {

class HostBackward {
  public:
    HostBackward(const BackwardStyle& style, const DeviceMemory& memory, const kernels::AttentionBackwardArgs& args)
        : style_(style),
          in_(memory, args.forward),
          call_(in_.args),
          dout_(memory.values_from(args.dout, call_.dtype)),
          dq_(in_.q.size()),
          dk_(in_.k.size()),
          dv_(in_.v.size()) {
        parallel_for(int64_t{call_.batch} * args.kv_heads(), [&](int64_t index) {
            const auto kv_head = static_cast<int>(index % args.kv_heads());
            const kernels::KeySpan heads = kernels::heads_reading(call_, kv_head);
            for (int head = heads.begin; head < heads.end; ++head) {
                take_head(static_cast<int>(index / args.kv_heads()), head);
            }
        });
        add_to(memory, args.dq, dq_);
        add_to(memory, args.dk, dk_);
        add_to(memory, args.dv, dv_);
    }

  private:
    struct Weight {
        int key;
        float p;
        float dp;
        float slope;
    };

    float narrowed(float value, bool wanted = true) const {
        return wanted ? static_cast<float>(round_to(call_.dtype, value)) : value;
    }

    void narrow_all(std::span<float> values, bool wanted) const {
        for (float& value : wanted ? values : std::span<float>()) value = narrowed(value);
    }

    bool ends_step(int index) const { return style_.narrow_every > 0 && (index + 1) % style_.narrow_every == 0; }

    static void add_row(float weight, const float* row, std::span<float> sums) {
        for (size_t d = 0; d < sums.size(); ++d) sums[d] += weight * row[d];
    }

    std::vector<Weight> weights_of(int batch, int query, int head, float lse) const {
        const float* q = &in_.q[call_.q_strides.at(batch, query, head)];
        const float* dout = &dout_[call_.out_strides.at(batch, query, head)];
        const std::vector<double> bias = in_.bias(batch, query, head);
        std::vector<Weight> weights;
        for (int key = 0; key < call_.kv_len; ++key) {
            if (bias[key] == -HUGE_VAL) continue;
            const float* k = &in_.k[call_.k_strides.at(batch, key, call_.kv_head(head))];
            const float* v = &in_.v[call_.v_strides.at(batch, key, call_.kv_head(head))];
            float score = std::inner_product(q, q + call_.head_dim, k, 0.0F) * call_.scale;
            const float tanh = call_.softcap > 0 ? std::tanh(score / call_.softcap) : 0;
            if (call_.softcap > 0) score = call_.softcap * tanh;
            weights.push_back({key,
                               std::exp(narrowed(score + static_cast<float>(bias[key]), style_.narrow_scores) - lse),
                               narrowed(std::inner_product(v, v + call_.value_dim(), dout, 0.0F), style_.narrow_scores),
                               style_.no_slope ? 1 : 1 - tanh * tanh});
        }
        return weights;
    }

    // dk and dv are the head's own, [keys, channels].
    void take_row(int batch, int query, int head, std::span<float> dk, std::span<float> dv) {
        const int dim = call_.head_dim;
        const int v_dim = call_.value_dim();
        const int64_t at = call_.out_strides.at(batch, query, head);
        std::vector<float> out(&in_.out[at], &in_.out[at] + v_dim);
        const float lse = style_.own_forward ? attend_in_style({}, in_, batch, query, head, out)
                                             : in_.lse[call_.lse_strides.at(batch, query, head)];
        const std::vector<Weight> weights = weights_of(batch, query, head, lse / call_.lse_gain);
        float delta =
            style_.no_delta || style_.exact_delta ? 0 : std::inner_product(out.begin(), out.end(), &dout_[at], 0.0F);
        for (const Weight& each : weights) delta += style_.exact_delta ? each.p * each.dp : 0;
        const auto dq = std::span(dq_).subspan(call_.q_strides.at(batch, query, head), dim);
        for (const auto& [key, p, dp, slope] : weights) {
            const float exact = p * (dp - delta) * slope;
            const float ds = style_.scaled_first ? narrowed(exact * call_.scale) : narrowed(exact) * call_.scale;
            if (!(style_.tile_lost && head == 0 && query < 16 && key < 16)) {
                add_row(ds, &in_.k[call_.k_strides.at(batch, key, call_.kv_head(head))], dq);
            }
            narrow_all(dq, ends_step(key));
            add_row(ds, &in_.q[call_.q_strides.at(batch, query, head)], dk.subspan(int64_t{key} * dim, dim));
            add_row(narrowed(p), &dout_[at], dv.subspan(int64_t{key} * v_dim, v_dim));
        }
    }

    void take_head(int batch, int head) {
        std::vector<float> dk(int64_t{call_.kv_len} * call_.head_dim);
        std::vector<float> dv(int64_t{call_.kv_len} * call_.value_dim());
        for (int query = 0; query < call_.q_len; ++query) {
            take_row(batch, query, head, dk, dv);
            for (std::vector<float>* sums : {&dk, &dv}) narrow_all(*sums, ends_step(query));
        }
        const auto join = [&](std::vector<float>& all, const kernels::HeadStrides& strides,
                              std::span<const float> own) {
            const int64_t dim = std::ssize(own) / call_.kv_len;
            for (int64_t i = 0; i < std::ssize(own); ++i) {
                float& sum = all[strides.at(batch, i / dim, call_.kv_head(head)) + i % dim];
                sum = (style_.last_head_only ? 0 : sum) + narrowed(own[i], style_.narrow_heads);
            }
        };
        join(dk_, call_.k_strides, dk);
        join(dv_, call_.v_strides, dv);
    }

    void add_to(const DeviceMemory& memory, float* target, const std::vector<float>& own) const {
        const auto* bytes = reinterpret_cast<const std::byte*>(target);
        std::vector<float> sums = memory.values_from(bytes, DType::Fp32);
        for (size_t i = 0; i < std::min(sums.size(), own.size()); ++i) {
            if (own[i] != 0) sums[i] += narrowed(own[i], style_.narrow_parts);
        }
        memory.write(bytes, pack(DType::Fp32, sums));
    }

    BackwardStyle style_;
    AttentionValues in_;
    const kernels::AttentionArgs& call_;
    std::vector<float> dout_;
    std::vector<float> dq_;  // these three have the strides of q, k and v
    std::vector<float> dk_;
    std::vector<float> dv_;
};

}  // namespace

Fault backward_in_style(const char* name, const char* summary, BackwardFits fits, BackwardStyle style, bool harmless) {
    return kernel_fault<kernels::AttentionBackwardArgs>(
        name, summary, fits,
        [style](Rig& rig, const kernels::AttentionBackwardArgs& args) { HostBackward(style, rig.memory(), args); },
        harmless);
}

}  // namespace rankcheck
