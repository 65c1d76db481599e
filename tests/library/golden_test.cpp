// The library alone: this program links no MPI, HDF5 or CUDA, and judges tensors in memory.
#include "check/golden.h"

#include <gtest/gtest.h>

#include <cmath>
#include <list>
#include <numeric>

#include "kernels/seal.h"

namespace rankcheck {
namespace {

Case case_of(const std::string& op, const std::map<std::string, Value>& keys) {
    Case made{.name = op, .op = op};
    made.keys.set("dtype", Value::of_text("fp32"));
    for (const auto& [key, value] : keys) made.keys.set(key, value);
    return made;
}

TensorView view_of(const std::vector<float>& values, Shape shape) {
    return {DType::Fp32, std::move(shape), values.data()};
}

std::string refusal(const std::function<void()>& call) {
    try {
        call();
    } catch (const Error& error) {
        return error.code() == ExitCode::BadInput ? error.what() : "another status";
    }
    return "no error";
}

// One query of one head, whose scores are 0 and log 3. So the keys weigh 1/4 and 3/4, and their sum is 4.
class TwoKeys : public testing::Test {
  protected:
    CaseVerdict check() const {
        return golden_.check({{"out", {view_of(out_, {1, 1, 1, 2})}}, {"lse", {view_of(lse_, {1, 1, 1})}}});
    }

    std::vector<float> q_ = {1, 0};
    std::vector<float> k_ = {0, 5, std::log(3.0F), 7};
    std::vector<float> v_ = {4, 8, 8, -4};
    std::vector<float> out_ = {7, -1};
    std::vector<float> lse_ = {std::log(4.0F)};
    Golden golden_{
        case_of("attention", {{"scale", Value::of_real(1)}, {"lse", Value::of_flag(true)}}),
        {{"q", {view_of(q_, {1, 1, 1, 2})}}, {"k", {view_of(k_, {1, 2, 1, 2})}}, {"v", {view_of(v_, {1, 2, 1, 2})}}}};
};

TEST_F(TwoKeys, TheAnswerByHandPassesWithARowForEachOutput) {
    const CaseVerdict verdict = check();
    EXPECT_EQ(verdict.status(), Status::Pass);
    ASSERT_EQ(verdict.rows.size(), 2U);
    EXPECT_EQ(verdict.rows[0].output, "out");
    EXPECT_EQ(verdict.rows[1].output, "lse");
    EXPECT_TRUE(verdict.suspects.empty());
}

TEST_F(TwoKeys, OneWrongOutputFailsAloneAndIsExplained) {
    lse_[0] = 2;
    const CaseVerdict verdict = check();
    EXPECT_EQ(verdict.status(), Status::Fail);
    EXPECT_EQ(verdict.rows[0].verdict.status, Status::Pass);
    const Names lines = explanation(verdict.rows[1], "lse");
    const std::string text = std::accumulate(lines.begin(), lines.end(), std::string());
    EXPECT_NE(text.find("at [0, 0, 0]: actual 2, golden 1.386"), std::string::npos) << text;
}

TEST_F(TwoKeys, OutputsThatDoNotFitAreRefused) {
    const TensorView out = view_of(out_, {1, 1, 1, 2});
    const TensorView lse = view_of(lse_, {1, 1, 1});
    const std::vector<std::pair<Tensors, std::string>> wrong = {
        {{{"out", {out}}}, "the output 'lse' is missing"},
        {{{"out", {out}}, {"lse", {lse}}, {"dq", {out}}}, "has no output 'dq'"},
        {{{"out", {out, out}}, {"lse", {lse}}}, "has 2 tensors, but the case has 1 rank"},
        {{{"out", {view_of(out_, {2})}}, {"lse", {lse}}}, "[1, 1, 1, 2]"},
        {{{"out", {out}}, {"lse", {{DType::Bf16, {1, 1, 1}, lse_.data()}}}}, "cannot hold every fp32 value"},
        {{{"out", {out}}, {"lse", {{DType::Fp32, {1, 1, 1}, nullptr}}}}, "has no data"},
    };
    for (const auto& each : wrong) {
        const std::string message = refusal([&] { golden_.check(each.first); });
        EXPECT_NE(message.find(each.second), std::string::npos) << message;
    }
}

TEST(Library, ASumOverRanksNamesTheRankThatIsMissingFromIt) {
    std::vector<std::vector<float>> x(3, std::vector<float>(64));
    std::vector<float> sum(64);
    std::vector<float> without_rank_1(64);
    std::vector<TensorView> inputs;
    for (int rank = 0; rank < 3; ++rank) {
        for (int i = 0; i < 64; ++i) {
            x[rank][i] = std::sin(static_cast<float>(i * (rank + 2)));
            sum[i] += x[rank][i];
            without_rank_1[i] += rank == 1 ? 0 : x[rank][i];
        }
        inputs.push_back(view_of(x[rank], {2, 32}));
    }
    const Golden golden(case_of("quant_allreduce", {{"format", Value::of_text("none")}}), {{"x", inputs}});
    EXPECT_EQ(golden.check({{"out", std::vector(3, view_of(sum, {2, 32}))}}).status(), Status::Pass);
    const CaseVerdict verdict = golden.check({{"out", std::vector(3, view_of(without_rank_1, {2, 32}))}});
    ASSERT_EQ(verdict.suspects.size(), 1U);
    EXPECT_EQ(verdict.suspects[0].rank, 1);
}

TEST(Library, EveryOperatorsGoldenPassesAndZerosDoNot) {
    for (const OperatorType& type : operator_types()) {
        const Golden golden(case_of(type.name, {{"ranks", Value::of_integer(2)}}));
        for (const double gain : {1.0, 0.0}) {
            std::list<std::vector<float>> values;
            Tensors outputs;
            for (const int rank : {0, 1}) {
                for (const auto& [name, out] : golden.of_rank(rank)) {
                    std::vector<float>& own = values.emplace_back();
                    for (const double value : out.reference()) own.push_back(static_cast<float>(gain * value));
                    outputs[name].push_back(view_of(own, out.shape));
                }
            }
            EXPECT_EQ(golden.check(outputs).status(), gain == 1 ? Status::Pass : Status::Fail) << type.name;
        }
    }
}

TEST(Library, ABadCaseOrInputIsRefused) {
    const std::vector<float> x = {1, NAN};
    EXPECT_NE(refusal([] { Golden(case_of("cdsit", {})); }).find("did you mean 'cdist'"), std::string::npos);
    const Tensors inputs = {{"x1", {view_of(x, {1, 2})}}, {"x2", {view_of(x, {1, 2})}}};
    EXPECT_NE(refusal([&] { Golden(case_of("cdist", {}), inputs); }).find("x1 holds nan"), std::string::npos);
}

TEST(Ring, ARankHoldsTwoBlocksBesidesItsOwnAndSealsOfTheRest) {
    constexpr int64_t kTokens = 1000;
    constexpr int64_t kBlockBytes = 2 * kTokens * 64 * sizeof(float);
    const auto workspace_on = [](int ranks) {
        const Plan plan = plan_in_memory(case_of("ring_attention", {{"ranks", Value::of_integer(ranks)},
                                                                    {"shard_len", Value::of_integer(kTokens)},
                                                                    {"heads", Value::of_integer(1)}}),
                                         {});
        int64_t bytes = 0;
        for (const BufferSpec& buffer : plan.op().workspace(0)) bytes += buffer.bytes;
        return bytes;
    };
    for (const int ranks : {3, 8, 512}) {
        EXPECT_EQ(workspace_on(ranks) - workspace_on(1), 2 * kBlockBytes + (ranks - 1) * kernels::kSealBytes * 8);
    }
}

}  // namespace
}  // namespace rankcheck
