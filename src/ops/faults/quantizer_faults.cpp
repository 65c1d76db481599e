// Faults of the quantize and sum kernels, and other right ways to sum.
#include <algorithm>
#include <cmath>

#include "ops/faults/fault.h"
#include "ops/host_copy.h"

namespace rankcheck {
namespace {

using kernels::QuantizeArgs;
using kernels::SumArgs;

// One group after the real kernel has run.
struct QuantizedGroup {
    int64_t index;
    DType format;
    std::span<const float> x;
    std::span<float> codes;
    float& scale;
    float previous_scale;
    float tensor_scale;

    float quotient(size_t i) const {
        return scale == 0 ? 0 : std::clamp<float>(x[i] / (scale * tensor_scale), -qmax(), qmax());
    }
    float qmax() const { return static_cast<float>(info(format).max); }
};

Fault in_groups(const char* name, const char* summary, void (*change)(const QuantizedGroup&)) {
    const auto run = [change](Rig& rig, const QuantizeArgs& args) {
        const kernels::Groups& groups = args.groups;
        rig.launch(args);
        const std::vector<float> x = rig.memory().values(args.x, args.dtype, groups.elements());
        QuantizedValues made = QuantizedValues::read(rig.memory(), groups, args.codes, args.scales, args.amax);
        const std::vector<float> scales = made.scales;
        for (int64_t group = 0; group < groups.count; ++group) {
            const int64_t first = groups.element_offset(group);
            change({group, groups.format, std::span(x).subspan(first, groups.length(group)),
                    std::span(made.codes).subspan(first, groups.length(group)), made.scales[group],
                    scales[std::max<int64_t>(group - 1, 0)], static_cast<float>(made.tensor_scale)});
        }
        made.write(rig.memory(), args);
    };
    return kernel_fault<QuantizeArgs>(
        name, summary, [](const QuantizeArgs&, DType) { return true; }, run);
}

// A rank quantizes its own values first, and then perhaps sums that hold other ranks' too.
Fault in_own_groups(const char* name, const char* summary, void (*change)(const QuantizedGroup&)) {
    Fault fault = in_groups(name, summary, change);
    fault.first_call_only = true;
    return fault;
}

void truncate_codes(const QuantizedGroup& group) {
    for (size_t i = 0; i < group.x.size(); ++i) {
        group.codes[i] =
            is_integer(group.format) ? std::trunc(group.quotient(i)) : truncate_to(group.format, group.quotient(i));
    }
}

void round_ties_away(const QuantizedGroup& group) {
    for (size_t i = 0; i < group.x.size(); ++i) {
        group.codes[i] = static_cast<float>(round_to(group.format, group.quotient(i) * (1 + 0x1p-40)));
    }
}

void saturate_reciprocal(const QuantizedGroup& group) {
    const auto most = static_cast<float>(info(DType::Fp16).max);
    if (1 / group.scale <= most) return;
    for (size_t i = 0; i < group.x.size(); ++i) group.codes[i] = group.x[i] * most;
}

// Replaces the sum kernel. `add` gets one element's exact terms, the output's type and the case's.
using Adder = float (*)(std::span<const double> terms, DType out, DType dtype);

Fault with_adder(const char* name, const char* summary, bool (*fits)(const SumArgs&, DType), Adder add,
                 bool harmless = false) {
    const auto run = [add](Rig& rig, const SumArgs& args) {
        const std::vector<std::vector<double>> terms = read_terms(rig.memory(), args, {0, args.groups.count});
        std::vector<float> out(args.groups.elements());
        std::vector<double> own(terms.size());
        for (size_t i = 0; i < out.size(); ++i) {
            for (size_t part = 0; part < own.size(); ++part) own[part] = terms[part][i];
            out[i] = add(own, args.dtype, rig.dtype());
        }
        rig.memory().write(args.out, pack(args.dtype, out));
    };
    return kernel_fault<SumArgs>(name, summary, fits, run, harmless);
}

float add_in_reverse(std::span<const double> terms, DType /*out*/, DType /*dtype*/) {
    float sum = 0;
    for (size_t i = terms.size(); i-- > 0;) sum += static_cast<float>(terms[i]);
    return sum;
}

float add_fused(std::span<const double> terms, DType /*out*/, DType /*dtype*/) {
    float sum = 0;
    for (size_t i = terms.size(); i-- > 0;) sum = static_cast<float>(sum + terms[i]);
    return sum;
}

float add_narrow(std::span<const double> terms, DType /*out*/, DType dtype) {
    double sum = 0;
    for (const double term : terms) sum = round_to(dtype, sum + round_to(dtype, term));
    return static_cast<float>(sum);
}

bool adds_several(const SumArgs& args, DType /*dtype*/) {
    return args.parts + (args.addend != nullptr ? 1 : 0) > 1;
}

// In two-shot and ring, a rank's last sum in fp32 is of the chunk that it owns, and its last call decodes all chunks.
void keep_own_sum(Rig& rig, const SumArgs& args) {
    rig.launch(args);
    if (args.parts != 1 || args.addend != nullptr) {
        if (args.dtype == DType::Fp32) rig.noted = args;
        return;
    }
    if (!rig.noted) return;
    const SumArgs& own = *rig.noted->as<SumArgs>();
    const int64_t place = own.groups.first - args.groups.first;
    if (place < 0 || place + own.groups.count > args.groups.count) return;
    std::vector<float> sums = rig.memory().values(own.out, DType::Fp32, own.groups.elements());
    for (float& sum : sums) sum *= args.gain;
    rig.memory().write(args.out + args.groups.element_offset(place) * size_of(args.dtype), pack(args.dtype, sums));
}

void add_garbage_of_empty_slice(Rig& rig, const SumArgs& args) {
    rig.launch(args);
    if (args.groups.count >= rig.ranks()) return;
    rig.edit({args.out, args.dtype, args.groups.elements()}, [](std::span<float> values) {
        for (float& value : values) value += 1;
    });
}

}  // namespace

Fault narrow_sum() {
    return with_adder(
        "narrow-sum", "the sum over ranks is kept in fp16 or bf16; needs 2 ranks",
        [](const SumArgs& args, DType dtype) { return dtype != DType::Fp32 && adds_several(args, dtype); }, add_narrow);
}

std::vector<Fault> quantizer_faults() {
    using Group = const QuantizedGroup&;
    return {
        in_own_groups("share-missing", "the rank's codes are all zero",
                      [](Group group) { std::fill(group.codes.begin(), group.codes.end(), 0); }),
        in_own_groups("share-doubled", "the rank's scales are doubled", [](Group group) { group.scale *= 2; }),
        in_own_groups("group-lost", "the codes of one group are zero",
                      [](Group group) {
                          if (group.index == 0) std::fill(group.codes.begin(), group.codes.end(), 0);
                      }),
        in_groups("neighbour-scale", "each group gets the scale of the one before",
                  [](Group group) { group.scale = group.previous_scale; }),
        in_groups("truncated-codes", "the quantizer rounds toward zero", truncate_codes),
        in_groups("ties-away", "the quantizer rounds ties away from zero, not to even", round_ties_away),
        in_groups("zero-group-nan", "an all-zero group gives 0 / 0 (ao#4713)",
                  [](Group group) {
                      if (std::all_of(group.x.begin(), group.x.end(), [](float x) { return x == 0; })) {
                          group.scale = NAN;
                      }
                  }),
        in_groups("fnuz-negative-zero", "a negative value that underflows in fnuz becomes NaN (sglang#28455)",
                  [](Group group) {
                      for (size_t i = 0; info(group.format).encoding == Encoding::SignIsNan && i < group.x.size();
                           ++i) {
                          if (group.codes[i] == 0 && group.x[i] < 0) group.codes[i] = NAN;
                      }
                  }),
        in_groups("fp16-reciprocal", "the scale's reciprocal saturates in fp16 on tiny data (sglang#40084)",
                  saturate_reciprocal),
        kernel_fault<SumArgs>(
            "owner-keeps-sum", "a chunk's owner keeps its sum unquantized (b12x#44); needs 2 ranks",
            [](const SumArgs&, DType) { return true; }, keep_own_sum),
        kernel_fault<SumArgs>(
            "empty-slice",
            "with fewer groups than ranks, a rank without any adds garbage (llama.cpp#22489); needs 2 ranks",
            [](const SumArgs& args, DType) { return args.parts == 1 && args.addend == nullptr; },
            add_garbage_of_empty_slice),
        narrow_sum(),
        with_adder(
            "truncated-sum", "the sum is rounded toward zero to fp16 or bf16",
            [](const SumArgs& args, DType) { return args.dtype != DType::Fp32; },
            [](std::span<const double> terms, DType out, DType dtype) {
                return truncate_to(out, add_in_reverse(terms, out, dtype));
            }),
        with_adder("reversed-sum", "ranks are added last to first", adds_several, add_in_reverse, true),
        with_adder("fused-sum", "ranks are added with fused multiply-adds", adds_several, add_fused, true),
    };
}

}  // namespace rankcheck
