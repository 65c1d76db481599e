// Faults in which a rank takes the wire's format for another, or the sum for another.
#include <cmath>

#include "kernels/quantize.h"
#include "ops/faults/fault.h"

namespace rankcheck {
namespace {

using kernels::AmaxArgs;
using kernels::QuantizeArgs;
using kernels::SumArgs;

template <class Args>
Fault with_changed(const char* name, const char* summary, bool (*fits)(const Args&, DType), void (*change)(Args&)) {
    return kernel_fault<Args>(name, summary, fits, [change](Rig& rig, Args args) {
        change(args);
        rig.launch(args);
    });
}

// The scales are put back afterwards, since they arrived whole.
void decode_subnormals_as_normal(Rig& rig, const SumArgs& args) {
    const Bytes given = rig.memory().read(args.scales, args.parts * args.groups.scale_bytes());
    rig.edit({args.scales, DType::Fp8E4M3, std::ssize(given)}, [](std::span<float> scales) {
        for (float& scale : scales) scale = scale > 0 && scale < 0x1p-6F ? 0x1p-7F + scale / 2 : scale;
    });
    rig.launch(args);
    rig.memory().write(args.scales, given);
}

Fault values_lost() {
    Fault fault = kernel_fault<SumArgs>(
        "values-lost", "the rank sends zeros, in a format without codes",
        [](const SumArgs& args, DType) { return args.parts == 0; },
        [](Rig& rig, const SumArgs& args) {
            rig.memory().write(args.out, Bytes(args.groups.elements() * size_of(args.dtype)));
        });
    fault.first_call_only = true;
    return fault;
}

}  // namespace

std::vector<Fault> format_faults() {
    using Rounding = ScaleRule::Rounding;
    return {
        with_changed<QuantizeArgs>(
            "mx-rule", "e8m0 scales follow floor in place of the case's rule, or else rceil (FlyDSL#590)",
            [](const QuantizeArgs& args, DType) { return args.groups.scale_type == DType::Fp8E8M0; },
            [](QuantizeArgs& args) {
                args.groups.rule.rounding =
                    args.groups.rule.rounding == Rounding::Floor ? Rounding::Rceil : Rounding::Floor;
            }),
        with_changed<QuantizeArgs>(
            "bf16-read-as-fp16", "the quantizer takes the bits of bf16 for fp16 (DeepSpeed#8215)",
            [](const QuantizeArgs& args, DType) { return args.dtype == DType::Bf16; },
            [](QuantizeArgs& args) { args.dtype = DType::Fp16; }),
        with_changed<SumArgs>(
            "fnuz-read-as-fn", "codes that were sent as e4m3fnuz are read as e4m3fn (uccl#804)",
            [](const SumArgs& args, DType) { return args.parts > 0 && args.groups.format == DType::Fp8E4M3Fnuz; },
            [](SumArgs& args) { args.groups.format = DType::Fp8E4M3; }),
        with_changed<SumArgs>(
            "mean-not-divided", "a quantized mean stays a sum",
            [](const SumArgs& args, DType) { return args.gain != 1; }, [](SumArgs& args) { args.gain = 1; }),
        kernel_fault<SumArgs>(
            "subnormal-scale", "a subnormal e4m3 scale is decoded as a normal one (b12x#388)",
            [](const SumArgs& args, DType) { return args.parts > 0 && args.groups.scale_type == DType::Fp8E4M3; },
            decode_subnormals_as_normal),
        kernel_fault<AmaxArgs>(
            "small-tensor-scale", "the tensor's scale is too small for its data, as in Model-Optimizer#1633",
            [](const AmaxArgs&, DType) { return true; },
            [](Rig& rig, const AmaxArgs& args) {
                rig.launch(args);
                rig.edit({reinterpret_cast<const std::byte*>(args.amax), DType::Fp32, 1},
                         [](std::span<float> amax) { amax[0] /= 2; });
            }),
        values_lost(),
    };
}

}  // namespace rankcheck
