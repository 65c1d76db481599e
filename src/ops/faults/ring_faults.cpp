// Faults of a ring: in passing blocks on, in merging their parts, and in what each step is told.
#include <numbers>

#include "kernels/parts.h"
#include "kernels/seal.h"
#include "ops/faults/attention_call.h"
#include "ops/faults/backward_style.h"

namespace rankcheck {
namespace {

using kernels::MergeArgs;

bool of_part(const kernels::AttentionArgs& args, DType /*dtype*/) {
    return args.fp32_out;
}

bool of_block(const kernels::AttentionBackwardArgs& args, DType /*dtype*/) {
    return args.of_block;
}

kernels::Operand floats_at(const void* data, int64_t count) {
    return {static_cast<const std::byte*>(data), DType::Fp32, count};
}

void round_in_place(const Rig& rig, const void* data, int64_t count) {
    rig.edit(floats_at(data, count), [&](std::span<float> values) {
        for (float& value : values) value = static_cast<float>(round_to(rig.dtype(), value));
    });
}

// The merge by a sigmoid that ring-flash-attention, yunchang and PyTorch use. `merged_lse` takes the two lse.
Fault sigmoid_merge(const char* name, const char* summary, float empty_lse, float (*merged_lse)(float, float)) {
    const auto run = [=](Rig& rig, const MergeArgs& args) {
        const auto read = [&](const float* data, int64_t count) {
            return rig.memory().values(floats_at(data, count).data, DType::Fp32, count);
        };
        std::vector<float> out = read(args.earlier.out, args.rows * args.dim);
        std::vector<float> lse = read(args.earlier.lse, args.rows);
        const std::vector<float> part = read(args.part.out, args.rows * args.dim);
        const std::vector<float> part_lse = read(args.part.lse, args.rows);
        for (int64_t row = 0; row < args.rows; ++row) {
            const float own = part_lse[row] == -HUGE_VALF ? empty_lse : part_lse[row];
            const float merged = merged_lse(lse[row], own);
            const float share = std::isinf(own) ? 1 / (1 + std::exp(lse[row] - own)) : std::exp(own - merged);
            const float kept = std::isinf(own) ? 1 - share : std::exp(lse[row] - merged);
            for (int64_t i = row * args.dim; i < (row + 1) * args.dim; ++i) out[i] = kept * out[i] + share * part[i];
            lse[row] = merged;
        }
        rig.memory().write(args.out, pack(args.dtype, out));
        rig.memory().write(floats_at(args.lse, args.rows).data, pack(DType::Fp32, lse));
    };
    return kernel_fault<MergeArgs>(
        name, summary, [](const MergeArgs& args, DType) { return args.earlier.out != nullptr; }, run);
}

// Every call reads the K and V of the first, as far as those reach.
template <class Args, class Fits>
Fault with_first_block(const char* name, const char* summary, Fits fits, kernels::AttentionArgs& (*forward_of)(Args&)) {
    return kernel_fault<Args>(name, summary, fits, [forward_of](Rig& rig, Args args) {
        if (!rig.noted || rig.noted->as<Args>() == nullptr) rig.noted = args;
        Args first = *rig.noted->as<Args>();
        kernels::AttentionArgs& call = forward_of(args);
        call.k = forward_of(first).k;
        call.v = forward_of(first).v;
        call.kv_len = std::min(call.kv_len, forward_of(first).kv_len);
        rig.launch(args);
    });
}

Fault relay_bit_flip() {
    Fault fault = kernel_fault<kernels::SealArgs>(
        "relay-bit-flip", "a bit flips in a block of K while the rank holds it; needs 2 ranks",
        [](const kernels::SealArgs& args, DType) { return args.on_arrival; },
        [](Rig& rig, const kernels::SealArgs& args) {
            rig.launch(args);
            // The sign of the largest value of the block's first key, which the most queries see.
            kernels::Operand start = first_read(args, rig.dtype());
            start.count = std::min<int64_t>(start.count, 16);
            rig.edit(start, [](std::span<float> values) {
                *std::ranges::max_element(values, {}, [](float value) { return std::abs(value); }) *= -1;
            });
        });
    fault.first_call_only = true;
    return fault;
}

}  // namespace

std::vector<Fault> ring_faults() {
    using kernels::AttentionArgs;
    using kernels::AttentionBackwardArgs;
    return {
        relay_bit_flip(),
        with_first_block<AttentionArgs>("kv-not-rotated", "every step reads the rank's own K and V (sglang#33353)",
                                        of_part, [](AttentionArgs& args) -> AttentionArgs& { return args; }),
        with_first_block<AttentionBackwardArgs>(
            "backward-own-kv", "every step of the backward pass reads the rank's own K and V (Automodel#3157)",
            of_block, [](AttentionBackwardArgs& args) -> AttentionArgs& { return args.forward; }),
        with_args("merge-base-2", "a log-sum-exp in base 2 is merged as a natural one (vllm#47079)", of_part,
                  [](AttentionArgs& args) { args.lse_gain = std::numbers::log2e_v<float>; }),
        with_args("local-positions", "a block's mask counts positions within the block (TransformerEngine#1046)",
                  of_part, [](AttentionArgs& args) { args.shift = 0; }),
        with_args(
            "last-token-ignored", "a block of odd length loses its last key (TransformerEngine#1930)",
            [](const AttentionArgs& args, DType) { return args.fp32_out && args.kv_len % 2 == 1 && args.kv_len > 1; },
            [](AttentionArgs& args) { --args.kv_len; }),
        sigmoid_merge("merge-overflow", "the merge takes ln(1 + exp(x)) as written (ring-flash-attention#34)",
                      -HUGE_VALF,
                      [](float earlier, float own) { return earlier + std::log1p(std::exp(own - earlier)); }),
        sigmoid_merge("merge-empty-part", "a part that saw no key has a log-sum-exp of +inf, and is merged as it is",
                      HUGE_VALF,
                      [](float earlier, float own) {
                          return std::max(earlier, own) + std::log1p(std::exp(-std::abs(earlier - own)));
                      }),
        kernel_fault<MergeArgs>(
            "narrow-merge", "the running output is kept in fp16 or bf16 (TensorRT-LLM#13821)",
            [](const MergeArgs& args, DType dtype) { return args.dtype != dtype; },
            [](Rig& rig, const MergeArgs& args) {
                rig.launch(args);
                round_in_place(rig, args.out, args.rows * args.dim);
            }),
        kernel_fault<AttentionArgs>(
            "narrow-lse", "each part's log-sum-exp is rounded to fp16 or bf16, as in yunchang",
            [](const AttentionArgs& args, DType dtype) { return args.fp32_out && dtype != DType::Fp32; },
            [](Rig& rig, const AttentionArgs& args) {
                rig.launch(args);
                round_in_place(rig, args.lse, args.rows());
            }),
        backward_in_style("block-own-lse",
                          "the backward pass takes each block's own output and log-sum-exp (tt-metal#53205)", of_block,
                          {.own_forward = true}),
        backward_in_style(
            "narrow-gradient-parts",
            "each block's gradients are rounded to fp16 or bf16, undeclared (ring-flash-attention#42)",
            [](const AttentionBackwardArgs& args, DType dtype) { return args.of_block && dtype != DType::Fp32; },
            {.narrow_parts = true}),
    };
}

}  // namespace rankcheck
