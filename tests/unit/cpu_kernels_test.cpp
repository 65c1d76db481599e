#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/random.h"
#include "golden/attention.h"
#include "golden/cdist.h"
#include "golden/quantizer.h"
#include "golden/visibility.h"
#include "judge/verdict.h"
#include "kernels/cpu/convert.h"
#include "kernels/cpu/run.h"
#include "kernels/cpu/scratch.h"
#include "tests/unit/vector_targets.h"

namespace rankcheck::kernels {
namespace {

constexpr std::array kOperandTypes = {DType::Fp32, DType::Fp16, DType::Bf16};
constexpr std::byte kPoison{0xFF};

std::vector<float> normal_operands(DType type, int64_t count, std::string_view stream, double size = 1) {
    std::vector<double> drawn(count);
    Random(1, 0, stream).normal(0, drawn);
    std::vector<float> values;
    for (const double value : drawn) values.push_back(static_cast<float>(round_to(type, value * size)));
    return values;
}

// One element at a time, through the conversions that outside tables check.
Bytes stored_as(DType type, std::span<const float> values) {
    Bytes bytes(values.size() * size_of(type));
    for (int64_t i = 0; i < std::ssize(values); ++i) store(type, bytes.data(), i, values[i]);
    return bytes;
}

void expect_judged_right(const Expectation& expectation, const Bytes& out) {
    std::vector<double> actual(expectation.exact.size());
    load_array(expectation.dtype, out.data(), actual);
    const Verdict verdict = judge(expectation, actual, {});
    EXPECT_EQ(verdict.status, Status::Pass) << join(verdict.reasons, "; ");
}

TEST(CpuConversions, WidenEveryCodeAndRoundEveryTie) {
    for (const DType type : {DType::Fp16, DType::Bf16}) {
        std::vector<uint16_t> codes;
        std::vector<float> exact;
        std::vector<float> near_ties = {65520, 1e30F, 3.4e38F, -1e-45F, std::bit_cast<float>(0xFF800001)};
        for (int code = 0; code < 0x10000; ++code) {
            codes.push_back(code);
            exact.push_back(static_cast<float>(decode(type, code)));
            const auto tie = static_cast<float>((exact.back() + decode(type, code | 1)) / 2);
            const auto other = static_cast<float>((exact.back() + decode(type, (code + 1) & 0xFFFF)) / 2);
            near_ties.insert(near_ties.end(),
                             {tie, other, std::nextafter(other, 0.0F), std::nextafter(other, 2 * other)});
        }
        const Bytes wanted = stored_as(DType::Fp32, exact);
        const Bytes rounded = stored_as(type, near_ties);
        on_every_vector_target([&] {
            std::vector<float> wide(codes.size());
            cpu::widen(type, reinterpret_cast<const std::byte*>(codes.data()), {std::ssize(codes)}, wide.data());
            Bytes out(wanted.size());
            cpu::narrow(DType::Fp32, wide.data(), std::ssize(wide), out.data());
            EXPECT_TRUE(out == wanted);
            out.resize(rounded.size());
            cpu::narrow(type, near_ties.data(), std::ssize(near_ties), out.data());
            EXPECT_TRUE(out == rounded);
        });
    }
}

struct AttentionCase {
    const char* name;
    AttentionArgs shape;
    std::vector<int32_t> cu_seqlens;
    bool hides_nan = false;  // the mask hides every fifth key from all queries, and those keys hold NaN
};

// K and V lie head by head, as in a cache, with NaN in the slots after the last key.
class AttentionTrial {
  public:
    explicit AttentionTrial(const AttentionCase& each) : case_(each), args_(each.shape) {
        const int64_t dim = args_.head_dim;
        const int64_t kv_heads = args_.kv_head(args_.heads - 1) + 1;
        const int64_t slots = args_.kv_len + 3;
        args_.scale = 1 / std::sqrt(static_cast<float>(dim));
        args_.splits = splits_for(args_.q_len, args_.kv_len);
        args_.q_strides = {dim * args_.heads * args_.q_len, dim * args_.heads, dim};
        args_.k_strides = args_.v_strides = {kv_heads * slots * dim, dim, slots * dim};
        args_.mask_strides = {0, args_.kv_len, int64_t{args_.q_len} * args_.kv_len};
        if (!each.cu_seqlens.empty()) args_.cu_seqlens = each.cu_seqlens.data();
        args_.sequences = static_cast<int>(each.cu_seqlens.size()) - 1;
        q_ = normal_operands(args_.dtype, args_.rows() * dim, "q", 2);
        k_ = normal_operands(args_.dtype, args_.batch * args_.k_strides.batch, "k");
        v_ = normal_operands(args_.dtype, std::ssize(k_), "v");
        for (int64_t i = 0; i < std::ssize(k_); ++i) {
            const int64_t key = i / dim % slots;
            if (key >= args_.kv_len || (each.hides_nan && key % 5 == 0)) k_[i] = v_[i] = NAN;
        }
        if (args_.mask_kind == MaskKind::None) return;
        bias_ = normal_operands(args_.dtype, args_.heads * args_.mask_strides.head, "mask");
        for (int64_t i = 0; i < std::ssize(bias_); ++i) {
            const bool hidden = bias_[i] < -1 || i / args_.kv_len == 1 || (each.hides_nan && i % args_.kv_len % 5 == 0);
            bias_[i] = hidden ? -HUGE_VALF : args_.mask_kind == MaskKind::Additive ? bias_[i] : 0;
        }
    }

    void check() {
        const DType type = args_.dtype;
        const Bytes q = stored_as(type, q_);
        const Bytes k = stored_as(type, k_);
        const Bytes v = stored_as(type, v_);
        const Bytes mask = stored_mask();
        const Expectation expectation = expect();
        on_every_vector_target([&] {
            Bytes out(q.size(), kPoison);
            std::vector<float> partials(args_.rows() * args_.splits * (2 + args_.head_dim), NAN);
            AttentionArgs args = args_;
            args.q = q.data();
            args.k = k.data();
            args.v = v.data();
            args.mask = mask.data();
            args.out = out.data();
            args.partials = partials.data();
            EXPECT_EQ(cpu::run(args), args.splits > 1 ? "attention_split_k" : "attention_online");
            expect_judged_right(expectation, out);
        });
    }

  private:
    Bytes stored_mask() const {
        if (args_.mask_kind == MaskKind::Additive) return stored_as(args_.dtype, bias_);
        std::vector<float> flags;
        const bool integer = args_.mask_kind == MaskKind::Integer;
        for (const float bias : bias_) flags.push_back(bias != 0 ? 0 : integer ? 256 : 1);
        return stored_as(integer ? DType::Int32 : DType::Bool, flags);
    }

    Expectation expect() const {
        const auto reader = [](const std::vector<float>& values, HeadStrides strides) {
            return [&values, strides](int64_t batch, int64_t token, int64_t head, std::span<float> row) {
                const float* first = &values[strides.at(batch, token, head)];
                std::transform(first, first + row.size(), row.begin(), [](float x) { return std::isnan(x) ? 0 : x; });
            };
        };
        const auto sequence_of = [&](int64_t token) {
            return std::upper_bound(case_.cu_seqlens.begin(), case_.cu_seqlens.end(), token);
        };
        const golden::Sight sight{false, args_.left, args_.right};
        const auto bias = [&](int64_t batch, int64_t query, int64_t head, std::span<double> row) {
            for (int64_t key = 0; key < args_.kv_len; ++key) {
                if (!bias_.empty()) row[key] = bias_[args_.mask_strides.at(batch, query, head) + key];
                if (!sight.sees(query + args_.kv_len - args_.q_len, key) || sequence_of(query) != sequence_of(key)) {
                    row[key] = -HUGE_VAL;
                }
            }
        };
        return golden::attention({.dtype = args_.dtype,
                                  .batch = args_.batch,
                                  .q_len = args_.q_len,
                                  .kv_len = args_.kv_len,
                                  .heads = args_.heads,
                                  .head_dim = args_.head_dim,
                                  .heads_per_kv = args_.heads_per_kv,
                                  .first_head = args_.first_head,
                                  .scale = args_.scale,
                                  .softcap = args_.softcap,
                                  .q = reader(q_, args_.q_strides),
                                  .k = reader(k_, args_.k_strides),
                                  .v = reader(v_, args_.v_strides),
                                  .bias = bias});
    }

    const AttentionCase& case_;
    AttentionArgs args_;
    std::vector<float> q_;
    std::vector<float> k_;
    std::vector<float> v_;
    std::vector<float> bias_;  // [head, query, key]
};

TEST(CpuAttention, EveryFeaturePassesTheJudge) {
    using enum MaskKind;
    const std::vector<AttentionCase> cases = {
        {"one element", {}},
        {"ragged blocks and tiles", {.batch = 2, .q_len = 131, .kv_len = 67, .head_dim = 19}},
        {"largest head", {.q_len = 9, .kv_len = 20, .head_dim = kLargestHeadDim}},
        {"causal, some rows see nothing", {.q_len = 150, .kv_len = 130, .head_dim = 8, .right = 0}},
        {"window", {.q_len = 70, .kv_len = 200, .head_dim = 16, .left = 40, .right = 3}},
        {"packed", {.q_len = 140, .kv_len = 140, .head_dim = 8, .right = 0}, {0, 1, 1, 70, 140}},
        {"groups cut by a shard",
         {.q_len = 21, .kv_len = 33, .heads = 6, .head_dim = 8, .heads_per_kv = 4, .first_head = 3}},
        {"soft cap", {.q_len = 60, .kv_len = 70, .head_dim = 8, .softcap = 3, .mask_kind = Additive}},
        {"integer mask", {.q_len = 20, .kv_len = 70, .heads = 2, .head_dim = 8, .mask_kind = Integer}},
        {"hidden NaN", {.q_len = 64, .kv_len = 70, .head_dim = 8, .mask_kind = Bool}, {}, true},
        {"hidden NaN, additive", {.q_len = 9, .kv_len = 70, .head_dim = 8, .mask_kind = Additive}, {}, true},
        {"decode", {.batch = 2, .kv_len = 300, .heads = 2, .head_dim = 40}},
        {"decode, empty splits",
         {.q_len = 3, .kv_len = 300, .heads = 4, .head_dim = 24, .heads_per_kv = 4, .left = 70, .mask_kind = Bool}},
        {"long row", {.q_len = 5, .kv_len = 5000, .head_dim = 4}},
    };
    for (AttentionCase each : cases) {
        for (const DType type : kOperandTypes) {
            SCOPED_TRACE(std::string(each.name) + " in " + name_of(type));
            each.shape.dtype = type;
            AttentionTrial(each).check();
        }
    }
}

TEST(CpuAttention, ANanThatAQuerySeesReachesItsOutputAndNoOther) {
    constexpr int kTokens = 64;
    for (const bool in_key : {false, true}) {
        const Bytes ones = stored_as(DType::Fp32, std::vector<float>(kTokens, 1));
        Bytes spoiled = ones;
        store(DType::Fp32, spoiled.data(), 40, NAN);
        on_every_vector_target([&] {
            Bytes out(ones.size());
            const HeadStrides strides{.token = 1};
            cpu::run(AttentionArgs{.q = ones.data(),
                                   .k = (in_key ? spoiled : ones).data(),
                                   .v = (in_key ? ones : spoiled).data(),
                                   .out = out.data(),
                                   .q_strides = strides,
                                   .k_strides = strides,
                                   .v_strides = strides,
                                   .q_len = kTokens,
                                   .kv_len = kTokens,
                                   .right = 0});
            for (int i = 0; i < kTokens; ++i) {
                const double value = load(DType::Fp32, out.data(), i);
                EXPECT_TRUE(i < 40 ? value == 1 : std::isnan(value)) << i;
            }
        });
    }
}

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

const std::vector<DType> kQuantizedFormats = {DType::Int8, DType::Int4, DType::Fp8E4M3, DType::Fp8E5M2, DType::Fp4E2M1};

TEST(CpuQuantize, GivesTheGoldensBits) {
    for_each_wire(kQuantizedFormats, [](const Groups& groups, DType type) {
        const std::vector<float> values = hard_to_quantize(groups, type);
        const Bytes x = stored_as(type, values);
        const WireBytes wanted = quantized_by_golden(groups, values);
        on_every_vector_target([&] {
            WireBytes wire{Bytes(wanted.codes.size(), kPoison), Bytes(wanted.scales.size(), kPoison)};
            cpu::run(QuantizeArgs{groups, type, x.data(), wire.codes.data(), wire.scales.data()});
            EXPECT_TRUE(wire.codes == wanted.codes);
            EXPECT_TRUE(wire.scales == wanted.scales);
        });
    });
}

TEST(CpuQuantize, NanChangesNoScaleAndNoOtherCode) {
    for (const DType format : {DType::Int8, DType::Fp8E4M3, DType::Fp8E5M2}) {
        std::vector<float> values(35, 2);
        values[0] = static_cast<float>(info(format).max);
        values[16] = values[34] = -NAN;
        const Bytes x = stored_as(DType::Fp32, values);
        on_every_vector_target([&] {
            WireBytes wire{Bytes(35), Bytes(4)};
            cpu::run(QuantizeArgs{{{35, 35, 8}, format, DType::Fp32, 0, 1},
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
                cpu::run(args);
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
        cpu::run(args);
        EXPECT_EQ(std::memcmp(args.out, wanted.data(), wanted.size()), 0);
    });
}

TEST(CpuCdist, PassesTheJudgeWithTheSameBitsOnEveryTarget) {
    constexpr int64_t kM = 18;
    constexpr int64_t kN = 67;
    constexpr int64_t kDim = 19;
    for (const DType type : kOperandTypes) {
        const std::vector<float> a = normal_operands(type, kM * kDim, "x1", type == DType::Fp16 ? 1 : 1e25);
        std::vector<float> b = normal_operands(type, kN * kDim, "x2");
        std::copy_n(a.begin(), kDim + 7, b.begin());  // one point twice, and two that share coordinates
        std::vector<float> by_columns(b.size());
        for (int64_t i = 0; i < std::ssize(b); ++i) by_columns[i % kDim * kN + i / kDim] = b[i];
        const Bytes x1 = stored_as(type, a);
        const Bytes x2 = stored_as(type, by_columns);
        for (const float p : {0.0F, 0.5F, 1.0F, 2.0F, 3.0F, HUGE_VALF}) {
            SCOPED_TRACE(name_of(type) + ", p = " + std::to_string(p));
            Bytes first;
            on_every_vector_target([&] {
                Bytes out(kM * kN * size_of(type), kPoison);
                cpu::run(CdistArgs{type, {x1.data(), kM, kDim, 1}, {x2.data(), kN, 1, kN}, kDim, p, out.data()});
                if (first.empty()) first = out;
                EXPECT_TRUE(out == first);
            });
            expect_judged_right(golden::plain_cdist({type, kDim, p, {}, a, b}), first);
        }
    }
}

TEST(CdistGolden, TheBlockedPathGivesThePlainLoopsBits) {
    for (const auto [m, n, dim] : {std::array<int64_t, 3>{1, 1, 1}, {35, 259, 7}, {5, 33, 130}}) {
        const std::vector<float> a = normal_operands(DType::Fp32, m * dim, "x1");
        std::vector<float> b = normal_operands(DType::Fp32, n * dim, "x2", 1e-3);
        std::copy_n(a.begin(), dim, b.begin());
        b[0] = std::nextafter(b[0], HUGE_VALF);  // expanding the square would lose this
        if (n > 1) std::copy_n(a.begin(), dim, b.end() - dim);
        for (const double p : {0.0, 1.0, 2.0, HUGE_VAL}) {
            const golden::CdistProblem problem{DType::Fp32, dim, p, {}, a, b};
            const Expectation plain = golden::plain_cdist(problem);
            on_every_vector_target([&] {
                const Expectation blocked = golden::cdist(problem);
                EXPECT_TRUE(blocked.exact == plain.exact && blocked.bound == plain.bound) << "p = " << p;
            });
        }
    }
}

TEST(CpuCopy, TransposesRunsThatCrossTheThreadsShares) {
    constexpr int64_t kRun = 20002;
    Bytes source(kRun * 2 * 3 * 5);
    for (size_t i = 0; i < source.size(); ++i) source[i] = static_cast<std::byte>(i % 251);
    Bytes wanted(source.size());
    for (int64_t run = 0; run < 30; ++run) {
        std::copy_n(&source[run * kRun], kRun, &wanted[(run / 15 + run / 5 % 3 * 2 + run % 5 * 6) * kRun]);
    }
    Bytes target(source.size());
    cpu::run(
        CopyArgs{source.data(), target.data(), {15 * kRun, 5 * kRun, kRun}, {kRun, 2 * kRun, 6 * kRun}, 2, 3, 5, kRun});
    EXPECT_TRUE(target == wanted);
}

}  // namespace
}  // namespace rankcheck::kernels
