// Faults of attention's backward pass, and other right ways to compute it.
#include <numbers>

#include "kernels/parts.h"
#include "ops/faults/backward_style.h"

namespace rankcheck {
namespace {

using BackwardArgs = kernels::AttentionBackwardArgs;

bool any_backward(const BackwardArgs& /*args*/, DType /*dtype*/) {
    return true;
}

bool narrow_backward_call(const BackwardArgs& /*args*/, DType dtype) {
    return dtype != DType::Fp32;
}

bool has_group(const BackwardArgs& args, DType /*dtype*/) {
    return args.forward.heads > args.kv_heads();
}

Fault with_forward_args(const char* name, const char* summary, BackwardFits fits,
                        void (*change)(kernels::AttentionArgs&)) {
    return kernel_fault<BackwardArgs>(name, summary, fits, [change](Rig& rig, BackwardArgs args) {
        change(args.forward);
        rig.launch(args);
    });
}

void round_dq_to_bf16(Rig& rig, const BackwardArgs& args) {
    rig.launch(args);
    const kernels::AttentionArgs& call = args.forward;
    rig.edit({reinterpret_cast<const std::byte*>(args.dq), DType::Fp32, call.rows() * call.head_dim},
             [](std::span<float> dq) {
                 for (float& value : dq) value = static_cast<float>(round_to(DType::Bf16, value));
             });
}

}  // namespace

Fault narrow_backward() {
    return backward_in_style("", "", any_backward, {.narrow_scores = true});
}

Fault backward_model(const golden::Arithmetic& declared) {
    return backward_in_style("", "", any_backward,
                             {.narrow_heads = declared.head_gradients.has_value(),
                              .narrow_parts = declared.partials.has_value(),
                              .narrow_every = declared.gradient_sums ? declared.accumulate_every : 0});
}

std::vector<Fault> backward_faults() {
    return {
        backward_in_style("delta-omitted", "dS lacks the row's dout . out", any_backward, {.no_delta = true}),
        backward_in_style("cap-slope-omitted", "dS lacks the soft cap's slope",
                          [](const BackwardArgs& args, DType) { return args.forward.softcap > 0; }, {.no_slope = true}),
        backward_in_style("group-not-added", "each query head of a group overwrites dk and dv", has_group,
                          {.last_head_only = true}),
        backward_in_style("dq-tile-lost", "one tile of keys loses a race to add to dq", any_backward,
                          {.tile_lost = true}),
        backward_in_style(
            "narrow-head-gradients", "each query head's dk and dv are rounded before they are added, undeclared",
            [](const BackwardArgs& args, DType dtype) { return dtype != DType::Fp32 && has_group(args, dtype); },
            {.narrow_heads = true}),
        backward_in_style("narrow-gradient-sums", "the gradients are accumulated in fp16 or bf16", narrow_backward_call,
                          {.narrow_every = 16}),
        with_forward_args("backward-lse-base", "the backward pass takes the log-sum-exp for one in base 2",
                          any_backward,
                          [](kernels::AttentionArgs& call) { call.lse_gain *= std::numbers::log2e_v<float>; }),
        with_forward_args(
            "backward-off-by-one", "in the backward pass a causal query sees one key too many",
            [](const BackwardArgs& args, DType) { return args.forward.right == 0; },
            [](kernels::AttentionArgs& call) { call.right = 1; }),
        kernel_fault<BackwardArgs>(
            "dq-through-bf16", "dq passes through bf16 for fp16 inputs, as in ring-flash-attention",
            [](const BackwardArgs&, DType dtype) { return dtype == DType::Fp16; }, round_dq_to_bf16),
        kernel_fault<kernels::AddArgs>(
            "gradient-part-lost", "of two ranks' parts of dk or dv, the first is not added",
            [](const kernels::AddArgs& args, DType) { return args.parts > 1; },
            [](Rig& rig, kernels::AddArgs args) {
                args.source += args.part_pitch;
                --args.parts;
                rig.launch(args);
            }),
        backward_in_style("rounded-weights", "P and dS are rounded to the case's type", any_backward, {}, true),
        backward_in_style("scaled-first", "dS is scaled, then rounded", any_backward, {.scaled_first = true}, true),
        backward_in_style(
            "exact-delta", "a row's dout . out is taken as the sum of P dP",
            [](const BackwardArgs& args, DType) { return !args.of_block; }, {.exact_delta = true}, true),
    };
}

}  // namespace rankcheck
