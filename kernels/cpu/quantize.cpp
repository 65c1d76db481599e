#include <algorithm>
#include <bit>
#include <cmath>

#include "core/parallel.h"
#include "core/tensor.h"
#include "kernels/cpu/run.h"

namespace rankcheck::kernels::cpu {
namespace {

float load_float(DType type, const std::byte* array, int64_t index) {
    return static_cast<float>(load(type, array, index));
}

int biased_exponent(float magnitude) {
    return static_cast<int>(std::bit_cast<uint32_t>(magnitude) >> 23);
}

float group_scale(DType scale_type, float amax, float qmax) {
    if (scale_type == DType::Fp32) return amax / qmax > 0 ? amax / qmax : 1;
    const int code = std::max(0, biased_exponent(amax) - biased_exponent(qmax) + 127);
    return static_cast<float>(decode(DType::Fp8E8M0, code));
}

void quantize_group(const QuantizeArgs& args, int64_t group) {
    const Groups& groups = args.groups;
    const int64_t first = groups.element_offset(group);
    const int64_t length = groups.length(group);
    const auto qmax = static_cast<float>(info(groups.format).max);
    float amax = 0;
    for (int64_t i = 0; i < length; ++i) amax = std::max(amax, std::abs(load_float(args.dtype, args.x, first + i)));
    const float scale = group_scale(groups.scale_type, amax, qmax);
    store(groups.scale_type, args.scales, group, scale);

    std::byte* codes = args.codes + groups.byte_offset(group);
    for (int64_t i = 0; i < length; ++i) {
        const float quotient = load_float(args.dtype, args.x, first + i) / scale;
        const auto code = static_cast<std::byte>(encode(groups.format, std::clamp(quotient, -qmax, qmax)));
        const int64_t bit = i * groups.layout.bits;
        codes[bit / 8] = bit % 8 == 0 ? code : codes[bit / 8] | code << 4;
    }
}

void sum_group(const SumArgs& args, int64_t group) {
    const Groups& groups = args.groups;
    const int bits = groups.layout.bits;
    const int64_t first = groups.element_offset(group);
    std::vector<float> sums(groups.length(group));
    for (int part = 0; part < args.parts; ++part) {
        const float scale = load_float(groups.scale_type, args.scales, part * groups.count + group);
        const std::byte* codes = args.codes + part * groups.code_bytes() + groups.byte_offset(group);
        for (int64_t i = 0; i < std::ssize(sums); ++i) {
            const unsigned code =
                (std::to_integer<unsigned>(codes[i * bits / 8]) >> (i * bits % 8)) & ((1U << bits) - 1);
            sums[i] += static_cast<float>(decode(groups.format, code)) * scale;
        }
    }
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
        if (args.addend != nullptr) sums[i] += load_float(args.addend_dtype, args.addend, first + i);
        store(args.dtype, args.out, first + i, sums[i]);
    }
}

}  // namespace

std::string_view run(const QuantizeArgs& args) {
    parallel_for(args.groups.count, [&](int64_t group) { quantize_group(args, group); });
    return "quantize";
}

std::string_view run(const SumArgs& args) {
    parallel_for(args.groups.count, [&](int64_t group) { sum_group(args, group); });
    return "sum";
}

}  // namespace rankcheck::kernels::cpu
