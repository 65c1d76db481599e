// The limits of a 16-bit sum, against the orders in which libraries add and against a rank that is lost.
#include "golden/plain_sum.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "core/convert.h"
#include "judge/verdict.h"
#include "ops/data.h"

namespace rankcheck::golden {
namespace {

using Terms = std::vector<double>;

class SixteenBitSum {
  public:
    SixteenBitSum(int ranks, DType format, DataKind kind, bool mean)
        : problem_{ranks, 128, {0, 16}, format, format, mean} {
        problem_.x = [=, generate = data_generator({"x", kind, format, Role::Payload, 128, 32, 128})](
                         int rank, int64_t offset, std::span<float> values) {
            Terms raw(values.size());
            generate({1, rank, 0, offset}, raw);
            round_array(format, raw, values);
        };
        golden_ = plain_sum(problem_);
        terms_.resize(golden_.exact.size());
        std::vector<float> own(terms_.size());
        for (int rank = 0; rank < ranks; ++rank) {
            problem_.x(rank, 0, own);
            for (size_t i = 0; i < own.size(); ++i) terms_[i].push_back(own[i]);
        }
    }

    double rounded(double value) const { return round_to(problem_.format, value); }

    double in_turn(const Terms& terms) const {
        return std::accumulate(terms.begin(), terms.end(), 0.0,
                               [this](double sum, double term) { return rounded(sum + term); });
    }

    double in_tree(Terms terms) const {
        for (size_t step = 1; step < terms.size(); step *= 2) {
            for (size_t i = 0; i + step < terms.size(); i += 2 * step) terms[i] = rounded(terms[i] + terms[i + step]);
        }
        return terms[0];
    }

    Status status_of(const std::function<double(Terms)>& add) const {
        Terms actual(terms_.size());
        std::ranges::transform(terms_, actual.begin(), add);
        return judge(golden_, actual, {}).status;
    }

  private:
    PlainSumProblem problem_;
    Expectation golden_;
    std::vector<Terms> terms_;
};

TEST(PlainSum, EveryOrderPassesOnEveryKindOfData) {
    for (size_t kind = 0; kind < data_names().size(); ++kind) {
        for (const auto& [ranks, format] : {std::pair{3, DType::Bf16}, {8, DType::Fp16}, {64, DType::Bf16}}) {
            SCOPED_TRACE(data_names()[kind] + " on " + std::to_string(ranks));
            const SixteenBitSum sum(ranks, format, static_cast<DataKind>(kind), false);
            const auto ascending = [&](Terms terms) { return std::ranges::sort(terms), sum.in_turn(terms); };
            EXPECT_EQ(sum.status_of([&](const Terms& terms) { return sum.in_turn(terms); }), Status::Pass);
            EXPECT_EQ(sum.status_of([&](const Terms& terms) { return sum.in_tree(terms); }), Status::Pass);
            EXPECT_EQ(sum.status_of(ascending), Status::Pass);
            EXPECT_EQ(
                sum.status_of([&](const Terms& terms) { return sum.rounded(std::reduce(terms.begin(), terms.end())); }),
                Status::Pass);
        }
    }
}

TEST(PlainSum, AMeanMayBeTakenBeforeOrAfter) {
    for (const DataKind kind : {DataKind::Normal, DataKind::Uniform, DataKind::Constant, DataKind::NearEqual}) {
        for (const int ranks : {3, 7, 8}) {
            const SixteenBitSum sum(ranks, DType::Bf16, kind, true);
            for (const double gain : {1.0 / ranks, sum.rounded(1.0 / ranks)}) {
                const auto before = [&](Terms terms) {
                    for (double& term : terms) term = sum.rounded(term * gain);
                    return sum.in_turn(terms);
                };
                EXPECT_EQ(sum.status_of(before), Status::Pass);
                EXPECT_EQ(sum.status_of([&](const Terms& terms) { return sum.rounded(sum.in_turn(terms) * gain); }),
                          Status::Pass);
            }
            EXPECT_EQ(sum.status_of([&](const Terms& terms) { return sum.rounded(sum.in_turn(terms) / (ranks + 1)); }),
                      Status::Fail);
        }
    }
}

TEST(PlainSum, OneLostRankAmong64Fails) {
    for (const DataKind kind : {DataKind::Normal, DataKind::Uniform, DataKind::Outliers, DataKind::Tiny}) {
        for (const bool mean : {false, true}) {
            const SixteenBitSum sum(64, DType::Bf16, kind, mean);
            const auto without_one = [&](Terms terms) { return terms[17] = 0, sum.in_tree(terms) / (mean ? 64 : 1); };
            EXPECT_EQ(sum.status_of(without_one), Status::Fail) << data_names()[static_cast<size_t>(kind)];
        }
    }
}

}  // namespace
}  // namespace rankcheck::golden
