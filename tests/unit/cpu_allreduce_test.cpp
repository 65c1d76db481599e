#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "golden/quantizer.h"
#include "kernels/cpu/scratch.h"
#include "kernels/launch.h"
#include "kernels/quantize.h"
#include "ops/host_copy.h"
#include "ops/quantizers.h"
#include "ops/registry.h"
#include "tests/unit/cpu_operands.h"
#include "tests/unit/vector_targets.h"

namespace rankcheck::kernels {
namespace {

struct WireBytes {
    Bytes codes;
    Bytes scales;
};

WireBytes quantized_by_golden(const Groups& groups, std::span<const float> x) {
    const golden::Quantizer quantizer{groups.format, groups.scale_type};
    WireBytes wire{Bytes(groups.code_bytes()), Bytes(groups.scale_bytes())};
    for (int64_t group = 0; group < groups.count; ++group) {
        const auto values = x.subspan(groups.element_offset(group), groups.length(group));
        float amax = 0;
        for (const float value : values) amax = std::max(amax, std::abs(value));
        const float scale = quantizer.scale_for(amax);
        store(groups.scale_type, wire.scales.data(), group, scale);
        for (int64_t i = 0; i < std::ssize(values); ++i) {
            const int64_t bit = i * groups.layout.bits;
            const uint64_t code = encode(groups.format, quantizer.code_for(values[i] / scale));
            wire.codes[groups.byte_offset(group) + bit / 8] |= static_cast<std::byte>(code << bit % 8);
        }
    }
    return wire;
}

// Groups of every size, groups of zeros, and groups whose scale is 1 and whose values are ties.
std::vector<float> hard_to_quantize(const Groups& groups, DType type) {
    std::vector<float> x = normal_operands(type, groups.elements(), "x");
    for (int64_t group = 0; group < groups.count; ++group) {
        float* values = &x[groups.element_offset(group)];
        const int exponent = type == DType::Fp16 ? group * 7 % 38 - 26 : group * 37 % 270 - 148;
        for (int64_t i = 0; i < groups.length(group); ++i) {
            const double tie = i == 0 ? info(groups.format).max : std::round(values[i] * 8) / 4;
            const double value = group % 3 == 0 ? tie : group % 10 == 1 ? 0 : std::ldexp(values[i], exponent);
            values[i] = static_cast<float>(round_to(type, value));
        }
    }
    return x;
}

void for_each_wire(const std::vector<DType>& formats, const std::function<void(const Groups&, DType)>& test) {
    size_t turn = 0;
    for (const DType format : formats) {
        for (const DType scale_type : {DType::Fp32, DType::Fp8E8M0}) {
            if (is_integer(format) && scale_type != DType::Fp32) continue;
            // The values in a row and in a group, and the number of groups. The last takes more than one batch.
            for (const auto [hidden, group, count] :
                 {std::array{1, 1, 40}, {100, 37, 40}, {96, 64, 9}, {300, 128, 70}}) {
                const DType type = kOperandTypes[turn % kOperandTypes.size()];
                ++turn;
                SCOPED_TRACE(name_of(format) + ", " + name_of(scale_type) + ", " + name_of(type) + ", " +
                             std::to_string(group));
                test({{hidden, group, info(format).bits}, format, scale_type, 2, count}, type);
            }
        }
    }
}

const std::vector<DType> kQuantizedFormats = {DType::Int8,        DType::Int4,        DType::Fp8E4M3, DType::Fp8E5M2,
                                              DType::Fp8E4M3Fnuz, DType::Fp8E5M2Fnuz, DType::Fp4E2M1};

TEST(CpuQuantize, GivesTheGoldensBits) {
    for_each_wire(kQuantizedFormats, [](const Groups& groups, DType type) {
        const std::vector<float> values = hard_to_quantize(groups, type);
        const Bytes x = stored_as(type, values);
        const WireBytes wanted = quantized_by_golden(groups, values);
        on_every_vector_target([&] {
            WireBytes wire{Bytes(wanted.codes.size(), kPoison), Bytes(wanted.scales.size(), kPoison)};
            kernels::launch(cpu_backend(), nullptr,
                            QuantizeArgs{groups, type, x.data(), wire.codes.data(), wire.scales.data()});
            EXPECT_TRUE(wire.codes == wanted.codes);
            EXPECT_TRUE(wire.scales == wanted.scales);
        });
    });
}

TEST(CpuQuantize, EveryKnownQuantizerGivesTheGoldensValuesFromUnderflowToOverflow) {
    for (const NamedQuantizer& known : concatenated({named_quantizers(), wire_choices()})) {
        const Codec codec = known.codec();
        if (codec.is_plain()) continue;
        const Groups groups{{100, 37, info(codec.format).bits}, codec.format, codec.scale_type, 0, 90, codec.rule};
        const std::vector<float> values = hard_to_quantize(groups, DType::Fp32);
        const Bytes x = stored_as(DType::Fp32, values);
        const float amax = std::abs(std::ranges::max(values, {}, [](float value) { return std::abs(value); }));
        std::vector<golden::Enclosure> wanted(values.size());
        std::ranges::transform(values, wanted.begin(), golden::Enclosure::of);
        for (int64_t group = 0; group < groups.count; ++group) {
            quantizer_of(groups).through_wire(
                std::span(wanted).subspan(groups.element_offset(group), groups.length(group)),
                golden::Enclosure::of(amax));
        }
        on_every_vector_target([&] {
            WireBytes wire{Bytes(groups.code_bytes()), Bytes(groups.scale_bytes())};
            Bytes out(x.size());
            kernels::launch(cpu_backend(), nullptr,
                            QuantizeArgs{groups, DType::Fp32, x.data(), wire.codes.data(), wire.scales.data(), &amax});
            kernels::launch(cpu_backend(), nullptr,
                            SumArgs{groups, 1, wire.codes.data(), wire.scales.data(), DType::Fp32, nullptr, DType::Fp32,
                                    out.data(), &amax});
            const auto same = [](float made, const golden::Enclosure& each) {
                return made == static_cast<float>(each.value) || !std::isfinite(each.value);
            };
            EXPECT_TRUE(std::ranges::equal(unpack(DType::Fp32, out), wanted, same)) << known.name;
        });
    }
}

TEST(CpuQuantize, NanChangesNoScaleAndNoOtherCode) {
    for (const DType format : {DType::Int8, DType::Fp8E4M3, DType::Fp8E5M2}) {
        std::vector<float> values(35, 2);
        values[0] = static_cast<float>(info(format).max);
        values[16] = values[34] = -NAN;
        const Bytes x = stored_as(DType::Fp32, values);
        on_every_vector_target([&] {
            WireBytes wire{Bytes(35), Bytes(4)};
            kernels::launch(cpu_backend(), nullptr,
                            QuantizeArgs{{{35, 35, 8}, format, DType::Fp32, 0, 1},
                                         DType::Fp32,
                                         x.data(),
                                         wire.codes.data(),
                                         wire.scales.data()});
            EXPECT_EQ(load(DType::Fp32, wire.scales.data(), 0), 1);
            EXPECT_EQ(wire.codes, stored_as(format, values));
        });
    }
}

std::vector<float> summed_plainly(const SumArgs& args) {
    const Groups& groups = args.groups;
    const int bits = groups.layout.bits;
    std::vector<float> sums;
    for (int64_t group = 0; group < groups.count; ++group) {
        for (int64_t i = 0; i < groups.length(group); ++i) {
            float sum = 0;
            for (int part = 0; part < args.parts; ++part) {
                const std::byte byte =
                    args.codes[part * groups.code_bytes() + groups.byte_offset(group) + i * bits / 8];
                const double code =
                    decode(groups.format, std::to_integer<int>(byte) >> (i * bits % 8) & ((1 << bits) - 1));
                sum += static_cast<float>(code * load(groups.scale_type, args.scales, part * groups.count + group));
            }
            if (args.addend != nullptr) {
                sum += static_cast<float>(load(args.addend_dtype, args.addend, std::ssize(sums)));
            }
            sums.push_back(sum);
        }
    }
    return sums;
}

// Where two NaNs meet, IEEE 754 leaves the sign open.
Bytes without_nan_signs(DType type, Bytes bytes) {
    const auto width = static_cast<size_t>(size_of(type));
    for (size_t at = 0; at < bytes.size(); at += width) {
        if (std::isnan(load(type, &bytes[at], 0))) bytes[at + width - 1] &= std::byte{0x7F};
    }
    return bytes;
}

TEST(CpuSum, RoundsEachProductAndSumOfEveryCode) {
    std::vector<DType> formats = kQuantizedFormats;
    formats.push_back(DType::HiFloat8);
    for_each_wire(formats, [](const Groups& groups, DType type) {
        const Random random(1, 0, "codes");
        Bytes codes(3 * groups.code_bytes());
        for (int64_t i = 0; i < std::ssize(codes); ++i) codes[i] = static_cast<std::byte>(random.bits(i));
        std::vector<float> sizes = normal_operands(DType::Fp32, 3 * groups.count, "scales");
        for (float& size : sizes) size *= size;
        sizes[1] = 0x1p-127F;
        sizes[2] = NAN;
        const Bytes scales = stored_as(groups.scale_type, sizes);
        const Bytes addend = stored_as(type, normal_operands(type, groups.elements(), "addend"));
        for (const int parts : {0, 1, 3}) {
            SumArgs args{groups, parts, codes.data(), scales.data(), type, parts == 1 ? nullptr : addend.data(), type};
            const Bytes wanted = without_nan_signs(type, stored_as(type, summed_plainly(args)));
            on_every_vector_target([&] {
                Bytes out(wanted.size());
                args.out = out.data();
                kernels::launch(cpu_backend(), nullptr, args);
                EXPECT_TRUE(out == wanted || without_nan_signs(type, out) == wanted) << parts << " parts";
            });
        }
    });
}

TEST(CpuSum, StreamsALargeOutputWithTheSameBits) {
    const Groups groups{{4096, 128, 8}, DType::Fp8E4M3, DType::Fp32, 0, 8192};
    Bytes codes(2 * groups.code_bytes());
    for (size_t i = 0; i < codes.size(); ++i) codes[i] = static_cast<std::byte>(i % 251 & 0xFE);  // no NaN
    const Bytes scales = stored_as(DType::Fp32, normal_operands(DType::Fp32, 2 * groups.count, "scales"));
    SumArgs args{groups, 2, codes.data(), scales.data()};
    const Bytes wanted = stored_as(DType::Fp32, summed_plainly(args));
    const cpu::Scratch aligned = cpu::scratch_floats(groups.elements());
    args.out = reinterpret_cast<std::byte*>(aligned.get());
    on_every_vector_target([&] {
        std::memset(args.out, 0xFF, wanted.size());
        kernels::launch(cpu_backend(), nullptr, args);
        EXPECT_EQ(std::memcmp(args.out, wanted.data(), wanted.size()), 0);
    });
}

}  // namespace
}  // namespace rankcheck::kernels
