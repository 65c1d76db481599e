#include <gtest/gtest.h>

#include <cmath>

#include "golden/attention.h"
#include "golden/visibility.h"
#include "kernels/attention.h"
#include "kernels/launch.h"
#include "tests/unit/cpu_operands.h"
#include "tests/unit/vector_targets.h"

namespace rankcheck::kernels {
namespace {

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
        args_.q_strides = args_.out_strides = {dim * args_.heads * args_.q_len, dim * args_.heads, dim};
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
        const golden::AttentionGolden expected = expect();
        on_every_vector_target([&] {
            Bytes out(q.size(), kPoison);
            std::vector<float> partials(args_.rows() * args_.splits * (2 + args_.head_dim), NAN);
            Bytes lse(args_.rows() * sizeof(float), kPoison);
            AttentionArgs args = args_;
            args.lse = reinterpret_cast<float*>(lse.data());
            args.lse_strides = {int64_t{args.q_len} * args.heads, args.heads, 1};
            args.q = q.data();
            args.k = k.data();
            args.v = v.data();
            args.mask = mask.data();
            args.out = out.data();
            args.partials = partials.data();
            EXPECT_EQ(kernels::launch(cpu_backend(), nullptr, args),
                      args.splits > 1 ? "attention_split_k" : "attention_online");
            expect_judged_right(expected.out, out);
            expect_judged_right(expected.lse, lse);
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

    golden::AttentionGolden expect() const {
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
                if (!sight.within({0, args_.kv_len}, query + args_.kv_len - args_.q_len).holds(key) ||
                    sequence_of(query) != sequence_of(key)) {
                    row[key] = -HUGE_VAL;
                }
            }
        };
        return golden::attention_with_lse({.dtype = args_.dtype,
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
        {"pairs of heads", {.kv_len = 90, .heads = 4, .head_dim = 21, .heads_per_kv = 2, .mask_kind = Bool}},
        {"a group of four", {.kv_len = 90, .heads = 4, .head_dim = 39, .heads_per_kv = 4, .left = 70}},
        {"a group of seven", {.kv_len = 90, .heads = 7, .head_dim = 7, .heads_per_kv = 7, .softcap = 2}},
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
            kernels::launch(cpu_backend(), nullptr,
                            AttentionArgs{.q = ones.data(),
                                          .k = (in_key ? spoiled : ones).data(),
                                          .v = (in_key ? ones : spoiled).data(),
                                          .out = out.data(),
                                          .q_strides = strides,
                                          .k_strides = strides,
                                          .v_strides = strides,
                                          .out_strides = strides,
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

}  // namespace
}  // namespace rankcheck::kernels
