// The gradients' golden, against differences of the forward golden and from one vector target to the next.
#include "golden/gradients.h"

#include <gtest/gtest.h>

#include <numeric>

#include "core/random.h"
#include "tests/unit/vector_targets.h"

namespace rankcheck::golden {
namespace {

// Two query heads on one KV head, with a window, a soft cap, a bias and sinks.
class SmallBackward : public testing::Test {
  protected:
    static constexpr int64_t kTokens = 45;
    static constexpr int64_t kDim = 6;

    SmallBackward() {
        problem_.forward = {.dtype = DType::Bf16, .q_len = kTokens, .kv_len = kTokens, .heads = 2};
        AttentionProblem& forward = problem_.forward;
        forward.heads_per_kv = 2;
        forward.head_dim = kDim;
        forward.scale = 0.5;
        forward.softcap = 3;
        forward.sinks = {0.5, -1};
        forward.span = [](int64_t query) { return Range{std::max<int64_t>(0, query - 35), query + 1}; };
        forward.q = drawn(0, 2);
        forward.k = drawn(1, 1);
        forward.v = drawn(2, 1);
        problem_.dout = drawn(3, 2);
        problem_.bias = [](int64_t, int64_t query, int64_t, int64_t first, std::span<double> bias) {
            for (double& each : bias) each = static_cast<double>((query + first++) % 5) / 4;
        };
        problem_.queries.resize(kTokens);
        std::iota(problem_.queries.begin(), problem_.queries.end(), 0);
        problem_.keys = problem_.queries;
    }

    double loss() const {
        AttentionProblem forward = problem_.forward;
        forward.bias = of_whole_rows(problem_.bias);
        forward.values_only = true;
        const std::vector<double> out = attention(forward).exact;
        return std::inner_product(out.begin(), out.end(), inputs_[3].begin(), 0.0);
    }

    GradientProblem problem_;
    std::array<std::vector<double>, 4> inputs_;  // q, k, v and dout

  private:
    RowReader drawn(size_t input, int64_t heads) {
        inputs_[input].resize(kTokens * heads * kDim);
        Random(1, static_cast<int>(input), "gradients").normal(0, inputs_[input]);
        for (double& value : inputs_[input]) value = round_to(DType::Fp16, std::round(value * 64) / 64);
        return [this, input, heads](int64_t, int64_t token, int64_t head, std::span<float> row) {
            std::copy_n(&inputs_[input][(token * heads + head) * kDim], kDim, row.begin());
        };
    }
};

TEST_F(SmallBackward, EachGradientIsTheSlopeOfTheForwardPass) {
    constexpr double kStep = 0x1p-14;
    const Gradients gradients = attention_gradients(problem_);
    const std::array all = {&gradients.dq, &gradients.dk, &gradients.dv};
    for (size_t input = 0; input < all.size(); ++input) {
        for (size_t i = 0; i < inputs_[input].size(); i += 7) {
            inputs_[input][i] += kStep;
            const double above = loss();
            inputs_[input][i] -= 2 * kStep;
            EXPECT_NEAR(all[input]->exact[i], (above - loss()) / (2 * kStep), 1e-7) << input << " at " << i;
            inputs_[input][i] += kStep;
        }
    }
}

TEST_F(SmallBackward, EveryVectorTargetAndEverySampleGivesTheSameLimits) {
    const Gradients whole = attention_gradients(problem_);
    problem_.queries = problem_.keys = {40};
    on_every_vector_target([&] {
        const Gradients sample = attention_gradients(problem_);
        for (const auto gradient : {&Gradients::dq, &Gradients::dk, &Gradients::dv}) {
            for (const auto term : {&Expectation::exact, &Expectation::bound, &Expectation::noise}) {
                const std::vector<double>& row = sample.*gradient.*term;
                for (size_t i = 0; i < row.size(); ++i) {
                    EXPECT_NEAR(row[i], (whole.*gradient.*term)[40 * row.size() + i], 1e-5 * std::abs(row[i]));
                }
            }
        }
    });
}

}  // namespace
}  // namespace rankcheck::golden
