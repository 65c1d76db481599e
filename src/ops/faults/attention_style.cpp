#include "ops/faults/attention_style.h"

#include <algorithm>
#include <numbers>

#include "ops/faults/fault.h"

namespace rankcheck {
namespace {

float narrowed(DType dtype, float value, bool wanted = true) {
    return wanted ? static_cast<float>(round_to(dtype, value)) : value;
}

// With the coefficients of FlashAttention-4.
float cubic_exp(float x) {
    const float power = std::max(x * std::numbers::log2e_v<float>, -127.0F);
    const float f = power - std::floor(power);
    return x == -HUGE_VALF ? 0
                           : std::ldexp(1 + f * (0.69514614F + f * (0.22756439F + f * 0.07711909F)),
                                        static_cast<int>(std::floor(power)));
}

float add_with_13_bits(float sum, float addend) {
    if (sum == 0 || addend == 0) return sum + addend;
    const float step = std::ldexp(1.0F, std::ilogb(std::max(std::abs(sum), std::abs(addend))) - 13);
    return (std::trunc(sum / step) + std::trunc(addend / step)) * step;
}

void saturate(std::span<float> weights) {
    constexpr size_t kTile = 64;
    float largest = 0;
    for (size_t first = 0; first < weights.size(); first += kTile) {
        const std::span<float> tile = weights.subspan(first, std::min(kTile, weights.size() - first));
        if (const float own = std::ranges::max(tile); own > 16 * largest) largest = own;
        for (float& weight : tile) weight = std::min(weight, 1.75F * largest);
    }
}

std::vector<float> scores_in_style(const AttentionStyle& style, const AttentionValues& in, int batch, int query,
                                   int head) {
    const kernels::AttentionArgs& args = in.args;
    const float* q = &in.q[args.q_strides.at(batch, query, head)];
    std::vector<double> bias = in.bias(batch, query, head);
    if (style.local_slopes) {
        golden::add_alibi(in.alibi_slopes[head % ceil_div(args.heads, 2)] - in.alibi_slopes[head], in.position(query),
                          bias);
    }
    if (const Range own = in.sequence_of(query).keys; style.full_last_page_empty && own.size() % args.pages.size == 0) {
        const int64_t end = in.keys_in_sight(query).end;
        std::fill(bias.begin() + std::max(own.begin, end - args.pages.size), bias.end(), -HUGE_VAL);
    }
    std::vector<float> scores(args.kv_len, -HUGE_VALF);
    for (int key = 0; key < args.kv_len; ++key) {
        if (bias[key] == -HUGE_VAL) continue;
        const float* k = &in.k[args.k_strides.at(batch, key, args.kv_head(head))];
        float score = 0;
        for (int d = 0; d < args.head_dim; ++d) score += q[d] * k[d];
        const auto stored = [&](float value) { return narrowed(args.dtype, value, style.narrow_products); };
        score = stored(stored(score) * args.scale);
        if (args.softcap > 0) score = stored(args.softcap * stored(std::tanh(stored(score / args.softcap))));
        scores[key] = narrowed(args.dtype, score + static_cast<float>(bias[key]), style.narrow_scores);
    }
    scores.resize(scores.size() + style.zero_keys, 0);
    if (style.cap_after_mask) scores.resize(ceil_div(args.kv_len, 64) * 64, -args.softcap);
    if (!in.sinks.empty()) scores.resize(scores.size() + style.sink_count, in.sinks[head]);
    return scores;
}

// Attends to the keys from `first` on that `weights` has the scores of. Those past the last key have no values.
float attend_to_part(const AttentionStyle& style, const AttentionValues& in, const float* values, int64_t first,
                     std::span<float> weights, std::span<float> out) {
    const kernels::AttentionArgs& args = in.args;
    std::ranges::fill(out, 0);
    if (weights.empty()) return -HUGE_VALF;
    const float top = std::max(std::ranges::max(weights), style.least_product * std::abs(args.scale));
    if (!(top > -HUGE_VALF)) return -HUGE_VALF;
    float sum = 0;
    float unrounded_sum = 0;
    for (float& weight : weights) {
        weight = style.cubic_exp ? cubic_exp(weight - top) : std::exp(weight - top);
        unrounded_sum += weight;
        sum += weight = narrowed(args.dtype, weight, style.sum_rounded);
    }
    if (sum == 0) return -HUGE_VALF;
    if (style.saturated_weights) saturate(weights);
    for (int64_t key = first; key < std::min<int64_t>(first + std::ssize(weights), args.kv_len); ++key) {
        const float exact = style.normalise_first ? weights[key - first] / sum : weights[key - first];
        const float weight =
            style.fp8_probabilities ? narrowed(DType::Fp8E4M3, 256 * exact) / 256 : narrowed(args.dtype, exact);
        const float* v = values + key * args.v_strides.token;
        for (int d = 0; d < args.value_dim(); ++d) {
            out[d] = style.short_sums ? add_with_13_bits(out[d], weight * v[d]) : out[d] + weight * v[d];
            if (key % 16 == 15) out[d] = narrowed(args.dtype, out[d], style.narrow_accumulator);
            if (style.fp16_sums && std::abs(out[d]) > 65504) out[d] *= HUGE_VALF;
        }
    }
    for (float& value : out) {
        if (!style.normalise_first) value /= sum;
        if (style.truncated) value = truncate_to(args.dtype, value);
    }
    return top + std::log(unrounded_sum);
}

float attend_row(const AttentionStyle& style, const AttentionValues& in, int batch, int query, int head,
                 std::span<float> out) {
    std::vector<float> scores = scores_in_style(style, in, batch, query, head);
    const float* values = in.v.data() + in.args.v_strides.at(batch, 0, in.args.kv_head(head));
    if (style.narrow_parts == 1) return stated_lse(in.args, attend_to_part(style, in, values, 0, scores, out));
    std::ranges::fill(out, 0);
    std::vector<float> part(out.size());
    float lse = -HUGE_VALF;
    for (int index = 0; index < std::min<int64_t>(style.narrow_parts, std::ssize(scores)); ++index) {
        const Range keys = even_part(std::ssize(scores), style.narrow_parts, index);
        const float own =
            attend_to_part(style, in, values, keys.begin, std::span(scores).subspan(keys.begin, keys.size()), part);
        if (own == -HUGE_VALF) continue;
        const float share = 1 / (1 + std::exp(lse - own));
        for (size_t d = 0; d < out.size(); ++d) out[d] += share * (narrowed(in.args.dtype, part[d]) - out[d]);
        lse = std::max(lse, own) + std::log1p(std::exp(-std::abs(lse - own)));
    }
    return stated_lse(in.args, lse);
}

}  // namespace

float attend_in_style(const AttentionStyle& style, const AttentionValues& in, int batch, int query, int head,
                      std::span<float> out) {
    if (!in.sinks.empty() && !in.args.sinks_in_lse) {
        AttentionStyle keys_alone = style;
        keys_alone.sink_count = 0;
        const float lse = attend_row(keys_alone, in, batch, query, head, out);
        attend_row(style, in, batch, query, head, out);
        return lse;
    }
    return attend_row(style, in, batch, query, head, out);
}

}  // namespace rankcheck
