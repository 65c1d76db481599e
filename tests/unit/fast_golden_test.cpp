// The blocked attention golden against the plain loops.
#include <cmath>

#include "core/random.h"
#include "golden/attention.h"
#include "golden/mantissas.h"
#include "judge/bound_gate.h"
#include "ops/data.h"
#include "tests/unit/vector_targets.h"

namespace rankcheck::golden {
namespace {

enum class Hiding { Nothing, Causal, Window, Mask, FiniteMask };

AttentionProblem generated_problem(DType dtype, DataKind kind, Hiding hiding, int64_t kv_len, int64_t dim) {
    const auto reader = [&](const char* name, Role role) {
        return [=, generate = data_generator({name, kind, dtype, role, dim, dim, 4 * dim})](
                   int64_t, int64_t token, int64_t head, std::span<float> row) {
            std::vector<double> values(dim);
            generate({1, 0, 0, (token * 4 + head) * dim}, values);
            for (int64_t d = 0; d < dim; ++d) row[d] = static_cast<float>(round_to(dtype, values[d]));
        };
    };
    AttentionProblem problem{.dtype = dtype,
                             .q_len = 7,
                             .kv_len = kv_len,
                             .heads = 3,
                             .head_dim = dim,
                             .heads_per_kv = 2,
                             .first_head = 1,
                             .scale = 1 / std::sqrt(dim),
                             .softcap = hiding == Hiding::Window ? 5.0 : 0.0,
                             .q = reader("q", Role::Query),
                             .k = reader("k", Role::Key),
                             .v = reader("v", Role::Value)};
    if (hiding == Hiding::Causal) problem.span = [=](int64_t query) { return Range{0, query * kv_len / 6}; };
    if (hiding == Hiding::Window) problem.span = [=](int64_t query) { return Range{query * 29 - 9, query * 29 + 75}; };
    if (hiding < Hiding::Mask) return problem;
    problem.bias = [=](int64_t, int64_t query, int64_t, std::span<double> bias) {
        mask_generator(DType::Fp32, kv_len)({1, 0, 0, query * kv_len}, bias);
        for (double& each : bias) {
            each = std::isinf(each) && hiding == Hiding::FiniteMask ? -1e9 : round_to(dtype, each);
        }
    };
    return problem;
}

void expect_same_golden(const Expectation& fast, const Expectation& plain) {
    ASSERT_EQ(fast.shape, plain.shape);
    for (int64_t i = 0; i < std::ssize(plain.exact); ++i) {
        if (std::isinf(plain.bound[i])) {
            ASSERT_EQ(fast.bound[i], HUGE_VAL);
            continue;
        }
        if (std::isinf(plain.exact[i])) {
            ASSERT_TRUE(fast.exact[i] == plain.exact[i] && fast.bound[i] == 0 && plain.bound[i] == 0) << i;
            continue;
        }
        ASSERT_NEAR(fast.exact[i], plain.exact[i], 1e-7 * plain.bound[i]) << i;
        ASSERT_GE(fast.bound[i], plain.bound[i]) << i;
        // The products bound the light keys' terms from above.
        ASSERT_LE(allowed_residual(fast, i), 2 * allowed_residual(plain, i)) << i;
        ASSERT_GE(fast.drift[i], plain.drift[i] - 0.005 * (plain.drift[i] + plain.noise[i])) << i;
        ASSERT_LE(fast.drift[i], plain.drift[i] + 0.06 * (plain.drift[i] + plain.noise[i])) << i;
        ASSERT_GE(fast.noise[i], 0.999 * plain.noise[i]) << i;
        ASSERT_LE(fast.noise[i], 1.15 * plain.noise[i]) << i;
    }
}

void expect_fast_as_plain(const AttentionProblem& problem) {
    const AttentionGolden plain = plain_attention_with_lse(problem);
    on_every_vector_target([&] {
        const AttentionGolden fast = attention_with_lse(problem);
        expect_same_golden(fast.out, plain.out);
        expect_same_golden(fast.lse, plain.lse);
    });
}

TEST(FastAttention, GivesThePlainLoopsValuesAndLimitsOnEveryKindOfData) {
    int turn = 0;
    for (const DType dtype : {DType::Bf16, DType::Fp16, DType::Fp32}) {
        // The kinds after this one are normal data to attention.
        for (size_t kind = 0; kind <= static_cast<size_t>(DataKind::OffsetValues); ++kind, ++turn) {
            for (const int variant : {turn, turn + 2}) {
                const AttentionProblem problem =
                    generated_problem(dtype, static_cast<DataKind>(kind), static_cast<Hiding>(variant % 5),
                                      std::array{1, 45, 300, 1500}[variant % 4], std::array{3, 40, 64}[variant % 3]);
                SCOPED_TRACE(name_of(dtype) + " " + data_names()[kind] + " " + std::to_string(variant));
                expect_fast_as_plain(problem);
            }
        }
    }
}

TEST(FastAttention, GivesThePlainLoopsLimitsWithSinksAndNarrowerValues) {
    for (const DType dtype : {DType::Bf16, DType::Fp16, DType::Fp32}) {
        for (const Hiding hiding : {Hiding::Nothing, Hiding::Causal, Hiding::Mask}) {
            AttentionProblem problem = generated_problem(dtype, DataKind::Normal, hiding, 300, 72);
            problem.v = generated_problem(dtype, DataKind::Normal, hiding, 300, 40).v;
            problem.v_head_dim = 40;
            problem.sinks = {-20, 5, 9};
            expect_fast_as_plain(problem);
        }
    }
}

TEST(FastAttention, LongRowsOfCentredValuesGetLimitsWithinAFewPercentOfThePlainLoops) {
    const AttentionProblem problem = generated_problem(DType::Bf16, DataKind::Normal, Hiding::Nothing, 4096, 64);
    const Expectation plain = plain_attention(problem);
    on_every_vector_target([&] {
        const Expectation fast = attention(problem);
        expect_same_golden(fast, plain);
        double ratios = 0;
        for (size_t i = 0; i < plain.noise.size(); ++i) ratios += fast.noise[i] / plain.noise[i];
        EXPECT_LT(ratios / static_cast<double>(plain.noise.size()), 1.03);
    });
}

// What a kernel that scales the weights by `factor` errs by at most, in the units of mantissa_share.
double squared_steps(const std::vector<float>& weights, double factor) {
    double steps = 0;
    double squares = 0;
    for (const double weight : weights) {
        steps += std::pow(std::ldexp(1.0, std::ilogb(weight * factor)) / factor, 2);
        squares += weight * weight;
    }
    return steps / squares;
}

TEST(Mantissas, TheShareHoldsForEveryFactorAndIsTightForSpreadWeights) {
    for (const double deviation : {0.0, 0.02, 0.1, 0.3, 1.0}) {
        std::vector<double> scores(1003);
        Random(1, 0, "scores").normal(0, scores);
        std::vector<float> weights;
        weights.reserve(scores.size());
        for (const double score : scores) weights.push_back(static_cast<float>(std::exp(deviation * score - 5)));
        double most = 0;
        for (int i = 0; i < 500; ++i) most = std::max(most, squared_steps(weights, std::exp2(i / 500.0)));
        on_every_vector_target([&] {
            const double share = mantissa_share(weights, 100);
            EXPECT_GE(share, most) << deviation;
            EXPECT_LE(share, 1.2 * most) << deviation;
        });
    }
}

TEST(FastAttention, AHugeValueThatARowCannotSeeDoesNotShrinkItsLimits) {
    AttentionProblem problem = generated_problem(DType::Bf16, DataKind::Tiny, Hiding::Causal, 120, 16);
    problem.v = [read = problem.v](int64_t batch, int64_t token, int64_t head, std::span<float> row) {
        read(batch, token, head, row);
        if (token == 110) row[3] = 0x1p100F;
    };
    on_every_vector_target([&] { expect_same_golden(attention(problem), plain_attention(problem)); });
}

TEST(FastAttention, AskingForTheLseChangesNoBitOfTheOutput) {
    const AttentionProblem problem = generated_problem(DType::Fp16, DataKind::Normal, Hiding::Mask, 200, 40);
    Expectation alone = attention(problem);
    Expectation beside_lse = attention_with_lse(problem).out;
    for (size_t i = 0; i < alone.terms().size(); ++i) EXPECT_EQ(*alone.terms()[i], *beside_lse.terms()[i]);
}

TEST(FastAttention, ValuesAloneAreTheSameValues) {
    AttentionProblem problem = generated_problem(DType::Bf16, DataKind::Normal, Hiding::Nothing, 200, 256);
    const Expectation whole = attention(problem);
    problem.values_only = true;
    EXPECT_EQ(attention(problem).exact, whole.exact);
    EXPECT_TRUE(attention(problem).bound.empty());
}

}  // namespace
}  // namespace rankcheck::golden
