// Faults of the residual connection and RMSNorm, and another right way to compute them.
#include <cmath>

#include "kernels/rmsnorm.h"
#include "ops/faults/fault.h"

namespace rankcheck {
namespace {

using kernels::RmsNormArgs;

struct NormStyle {
    bool rounds_first = false;      // the normalised value, before the weight
    bool without_residual = false;  // the norm is of the sum alone
    bool over_share = false;        // the mean square is that of the row's first half
    bool weight_of_fp32 = false;    // the halves of fp32 weights are read in turn
};

void norm_on_host(const Rig& rig, const RmsNormArgs& args, const NormStyle& style) {
    std::vector<float> values =
        rig.memory().values(style.without_residual ? args.sum : args.residual, args.dtype, args.rows * args.hidden);
    std::vector<float> weight = rig.memory().values(args.weight, args.dtype, args.hidden);
    if (style.weight_of_fp32) weight = unpack(args.dtype, pack(DType::Fp32, weight));
    const int64_t counted = style.over_share ? ceil_div(args.hidden, 2) : args.hidden;
    for (int64_t row = 0; row < args.rows; ++row) {
        float* own = &values[row * args.hidden];
        float squares = 0;
        for (int64_t i = counted; i-- > 0;) squares += own[i] * own[i];
        const float root = std::sqrt(squares / static_cast<float>(counted) + args.eps);
        for (int64_t i = 0; i < args.hidden; ++i) {
            const float normed = own[i] / root;
            own[i] = (style.rounds_first ? static_cast<float>(round_to(args.dtype, normed)) : normed) *
                     (weight[i] + args.weight_offset);
        }
    }
    rig.memory().write(args.out, pack(args.dtype, values));
}

Fault norm_in_style(const char* name, const char* summary, NormStyle style, bool harmless = false) {
    return kernel_fault<RmsNormArgs>(
        name, summary,
        [style](const RmsNormArgs&, DType dtype) { return !style.weight_of_fp32 || dtype != DType::Fp32; },
        [style](Rig& rig, const RmsNormArgs& args) {
            rig.launch(args);
            norm_on_host(rig, args, style);
        },
        harmless);
}

Fault norm_with_args(const char* name, const char* summary, void (*change)(RmsNormArgs&)) {
    return kernel_fault<RmsNormArgs>(
        name, summary, [](const RmsNormArgs&, DType) { return true; },
        [change](Rig& rig, RmsNormArgs args) {
            change(args);
            rig.launch(args);
        });
}

}  // namespace

std::vector<Fault> norm_faults() {
    return {
        norm_with_args("residual-unwritten", "the residual is read from a buffer that nothing wrote (vllm#41972)",
                       [](RmsNormArgs& args) { args.residual_in = args.out; }),
        norm_with_args("weight-offset-dropped", "Gemma's 1 is not added to the weights",
                       [](RmsNormArgs& args) { args.weight_offset = 0; }),
        norm_with_args("eps-dropped", "eps is not added to the mean square", [](RmsNormArgs& args) { args.eps = 0; }),
        norm_in_style("weight-type", "fp32 weights reach a kernel that reads 16 bits (vllm#48324)",
                      {.weight_of_fp32 = true}),
        norm_in_style("norm-before-residual", "the sum is normalised without the residual", {.without_residual = true}),
        norm_in_style("norm-over-share", "the mean square is that of half the row", {.over_share = true}),
        norm_in_style("norm-rounded-first", "the normalised value is rounded before the weight, as in Transformers",
                      {.rounds_first = true}, true),
    };
}

}  // namespace rankcheck
