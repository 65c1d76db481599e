// Attention's backward pass in fp32. One pass over the queries gives dq, and one over the keys gives dk and dv, so
// every sum has one owner and a fixed order. Lines lie side by side in the lanes of a panel.
#include "kernels/attention_backward.h"

#include <algorithm>
#include <array>
#include <vector>

#include "core/parallel.h"
#include "core/progress.h"
#include "kernels/cpu/convert.h"
#include "kernels/launch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention_backward.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which reads this file again for each target.
#include "kernels/cpu/product-inl.h"
#include "kernels/cpu/softmax-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rankcheck::kernels::cpu::HWY_NAMESPACE {
namespace backward {

constexpr int64_t kTileTerms = 64;
constexpr int64_t kWidth = kWideVectors * kLanes;
constexpr int kTall = 4;

// q, k, v or dout.
struct Operand {
    const std::byte* data;
    HeadStrides strides;
    int dim;
};

// An operand of a panel's own lines, and its partner of the terms.
struct Side {
    Side(const Operand& of_lines, const Operand& of_terms)
        : own(of_lines),
          other(of_terms),
          pitch(round_up(own.dim, kTall)),
          lines(pitch * kWidth),
          terms(kTileTerms * pitch),
          products(kTileTerms * kWidth),
          sums(pitch * kWidth) {}

    Operand own;
    Operand other;
    int64_t pitch;
    std::vector<float> lines;     // [channel, lane]
    std::vector<float> terms;     // [term, pitch]
    std::vector<float> products;  // [term, lane]; they turn into the weights of the sums
    std::vector<float> sums;      // [channel, lane]
};

class Panel {
  public:
    // `head` is a KV head if the lines are keys.
    Panel(const AttentionBackwardArgs& args, bool of_keys, int batch, int head, Range lines)
        : args_(args),
          call_(args.forward),
          of_keys_(of_keys),
          batch_(batch),
          head_(head),
          lines_(lines),
          scores_(side({call_.q, call_.q_strides, call_.head_dim}, {call_.k, call_.k_strides, call_.head_dim})),
          values_(
              side({args.dout, call_.out_strides, call_.value_dim()}, {call_.v, call_.v_strides, call_.value_dim()})) {
        ones_.fill(1);
        for (int lane = 0; lane < lines.size(); ++lane) take_line(lane);
    }

    void run() {
        const KeySpan heads = of_keys_ ? heads_reading(call_, head_) : KeySpan{head_, head_ + 1};
        for (int head = heads.begin; head < heads.end; ++head) {
            for (int64_t first = hull_.begin; first < hull_.end; first += kTileTerms) {
                visit(head, {first, std::min(first + kTileTerms, hull_.end)});
                progress::tick();
            }
        }
        add_to(of_keys_ ? args_.dk : args_.dq, scores_, call_.scale);
        if (of_keys_) add_to(args_.dv, values_, 1);
    }

  private:
    Side side(const Operand& of_queries, const Operand& of_keys) const {
        return of_keys_ ? Side(of_keys, of_queries) : Side(of_queries, of_keys);
    }

    const std::byte* row(const Operand& operand, int64_t token, int head) const {
        return operand.data + operand.strides.at(batch_, token, head) * size_of(call_.dtype);
    }

    void take_line(int lane) {
        const auto line = static_cast<int>(lines_.begin + lane);
        const Sequence sequence = of_keys_ ? sequence_of_key(call_, line) : sequence_of(call_, line);
        const KeySpan terms = terms_of_line(call_, sequence, of_keys_, line);
        std::tie(begins_[lane], ends_[lane], shifts_[lane]) = std::tuple(terms.begin, terms.end, sequence.shift);
        if (terms.begin < terms.end) {
            hull_ = {std::min<int64_t>(hull_.begin, terms.begin), std::max<int64_t>(hull_.end, terms.end)};
        }
        std::array<float, kLargestHeadDim> values{};
        for (Side* each : {&scores_, &values_}) {
            widen(call_.dtype, row(each->own, line, head_), {each->own.dim}, values.data());
            for (int d = 0; d < each->own.dim; ++d) each->lines[d * kWidth + lane] = values[d];
        }
        if (of_keys_) return;
        const int64_t at = call_.lse_strides.at(batch_, line, head_);
        std::tie(lse_[lane], delta_[lane]) = std::pair(args_.natural_lse(at), args_.delta[at]);
    }

    void visit(int head, Range tile) {
        for (Side* each : {&scores_, &values_}) {
            widen(call_.dtype, row(each->other, tile.begin, of_keys_ ? head : call_.kv_head(head)),
                  {each->other.dim, tile.size(), each->other.strides.token, each->pitch}, each->terms.data());
            multiply<kTall, kWideVectors, 1>({each->terms.data(), each->pitch, 1}, each->lines.data(), each->own.dim,
                                             nullptr, each->products.data(), tile.size());
        }
        for (int64_t term = tile.begin; term < tile.end; ++term) {
            weigh(head, static_cast<int>(term), (term - tile.begin) * kWidth);
        }
        for (Side* each : {&scores_, &values_}) {
            if (each == &values_ && !of_keys_) continue;
            multiply<kTall, kWideVectors, 1>({each->terms.data(), 1, each->pitch}, each->products.data(), tile.size(),
                                             ones_.data(), each->sums.data(), each->own.dim);
        }
    }

    float bias_of(int head, int lane, int term) const {
        const auto line = static_cast<int>(lines_.begin + lane);
        const int query = of_keys_ ? term : line;
        const int key = of_keys_ ? line : term;
        const int64_t at = call_.mask_strides.at(batch_, query, head) + key * call_.mask_key_stride;
        float bias = 0;
        if (call_.adds_mask()) {
            widen(call_.mask_dtype(), call_.mask + at * size_of(call_.mask_dtype()), {1}, &bias);
        } else if (call_.mask_kind != MaskKind::None) {
            const bool shown = call_.mask_kind == MaskKind::Bool
                                   ? call_.mask[at] != std::byte{0}
                                   : reinterpret_cast<const int32_t*>(call_.mask)[at] != 0;
            bias = shown ? 0 : kHidden;
        }
        if (call_.alibi_slopes == nullptr) return bias;
        return bias - call_.alibi_slopes[head] * static_cast<float>(std::abs(int64_t{query} + shifts_[lane] - key));
    }

    // Turns one term's q . k into dS, and its dP into P.
    void weigh(int head, int term, int64_t first) {
        std::array<float, kWidth> bias{};
        for (int lane = 0; (call_.mask != nullptr || call_.alibi_slopes != nullptr) && lane < lines_.size(); ++lane) {
            if (begins_[lane] <= term && term < ends_[lane]) bias[lane] = bias_of(head, lane, term);
        }
        if (of_keys_) {
            const int64_t at = call_.lse_strides.at(batch_, term, head);
            lse_.fill(args_.natural_lse(at));
            delta_.fill(args_.delta[at]);
        }
        for (int64_t lane = 0; lane < kWidth; lane += kLanes) {
            float* product = &scores_.products[first + lane];
            float* dp = &values_.products[first + lane];
            Floats score = hn::Mul(load_floats(product), floats(call_.scale));
            Floats slope = floats(1);
            if (call_.softcap > 0) {
                const Floats tanh = tanh_of(hn::Div(score, floats(call_.softcap)));
                score = hn::Mul(tanh, floats(call_.softcap));
                slope = hn::NegMulAdd(tanh, tanh, slope);
            }
            const auto in_span = hn::AndNot(hn::Lt(ints(term), hn::LoadU(kInts, &begins_[lane])),
                                            hn::Lt(ints(term), hn::LoadU(kInts, &ends_[lane])));
            const auto seen =
                hn::AndNot(hn::Eq(load_floats(&bias[lane]), floats(kHidden)), hn::RebindMask(kFloats, in_span));
            const Floats p = exp_of(hn::Sub(hn::Add(score, load_floats(&bias[lane])), load_floats(&lse_[lane])));
            const Floats ds = hn::Mul(hn::Mul(p, hn::Sub(load_floats(dp), load_floats(&delta_[lane]))), slope);
            store_floats(hn::IfThenElseZero(seen, ds), product);
            store_floats(hn::IfThenElseZero(seen, p), dp);
        }
    }

    void add_to(float* gradient, const Side& from, float scale) const {
        for (int64_t lane = 0; lane < lines_.size(); ++lane) {
            float* own = gradient + from.own.strides.at(batch_, lines_.begin + lane, head_);
            for (int d = 0; d < from.own.dim; ++d) own[d] += scale * from.sums[d * kWidth + lane];
        }
    }

    const AttentionBackwardArgs& args_;
    const AttentionArgs& call_;
    bool of_keys_;
    int batch_;
    int head_;
    Range lines_;
    Side scores_;               // q and k
    Side values_;               // dout and v
    Range hull_{INT64_MAX, 0};  // of the lines' terms
    std::array<int32_t, kWidth> begins_{};
    std::array<int32_t, kWidth> ends_{};
    std::array<int32_t, kWidth> shifts_{};
    std::array<float, kWidth> lse_{};
    std::array<float, kWidth> delta_{};
    std::array<float, kWidth> ones_{};
};

void find_delta(const AttentionBackwardArgs& args, int64_t row) {
    const AttentionArgs& call = args.forward;
    const int64_t token = row / call.heads;
    const auto at = [&](const HeadStrides& by) {
        return by.at(token / call.q_len, token % call.q_len, row % call.heads);
    };
    std::array<float, kLargestHeadDim> out;
    std::array<float, kLargestHeadDim> dout;
    widen(call.dtype, call.out + at(call.out_strides) * size_of(call.dtype), {call.value_dim()}, out.data());
    widen(call.dtype, args.dout + at(call.out_strides) * size_of(call.dtype), {call.value_dim()}, dout.data());
    float sum = 0;
    for (int d = 0; d < call.value_dim(); ++d) sum += out[d] * dout[d];
    args.delta[at(call.lse_strides)] = sum;
}

}  // namespace backward

void attend_backward(const AttentionBackwardArgs& args) {
    const AttentionArgs& call = args.forward;
    parallel_for(call.rows(), [&](int64_t row) { backward::find_delta(args, row); });
    for (const bool of_keys : {false, true}) {
        const int64_t lines = of_keys ? call.kv_len : call.q_len;
        const int heads = of_keys ? args.kv_heads() : call.heads;
        const int64_t panels = ceil_div(lines, backward::kWidth);
        parallel_for(panels * heads * call.batch, [&](int64_t task) HWY_ATTR {
            const int64_t first = task % panels * backward::kWidth;
            backward::Panel(args, of_keys, static_cast<int>(task / panels / heads),
                            static_cast<int>(task / panels % heads), {first, std::min(first + backward::kWidth, lines)})
                .run();
        });
    }
}

}  // namespace rankcheck::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankcheck::kernels::cpu {

HWY_EXPORT(attend_backward);

std::string_view queue_attention_backward(const AttentionBackwardArgs& args, void* /*stream*/) {
    HWY_DYNAMIC_DISPATCH(attend_backward)(args);
    return "backward_two_pass";
}

const Registration kAttentionBackwardKernel("cpu", queue_attention_backward);

}  // namespace rankcheck::kernels::cpu
#endif
