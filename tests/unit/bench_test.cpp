#include <gtest/gtest.h>

#include <set>

#include "bench/catalogue.h"
#include "bench/pairs.h"
#include "bench/pattern.h"

namespace rankcheck {
namespace {

TEST(Pairs, EveryTwoRanksMeetOnce) {
    for (int ranks = 2; ranks < 20; ++ranks) {
        std::multiset<std::pair<int, int>> met;
        for (int round = 0; round < pair_rounds(ranks); ++round) {
            for (int rank = 0; rank < ranks; ++rank) {
                const int partner = partner_in_round(rank, round, ranks);
                ASSERT_EQ(partner_in_round(partner, round, ranks), rank);
                if (rank < partner) met.insert({rank, partner});
            }
        }
        EXPECT_EQ(met.size(), ranks * (ranks - 1) / 2);
        EXPECT_EQ(std::set(met.begin(), met.end()).size(), met.size());
    }
}

// Two hosts of four, ten times as fast within a host as between them.
std::vector<int> named_slow(const std::function<bool(const PairResult&)>& degraded) {
    std::vector<PairResult> pairs;
    for (int low = 0; low < 8; ++low) {
        for (int high = low + 1; high < 8; ++high) {
            PairResult& pair = pairs.emplace_back(PairResult{low, high, low / 4 == high / 4});
            pair.bus_bw = (pair.same_host ? 200 : 20) * (degraded(pair) ? 0.3 : 1 - 0.02 * high);
        }
    }
    return CaseResult{.suspects = blame_pairs(pairs, slow_pairs(pairs), "slow")}.suspect_ranks();
}

TEST(Pairs, ASlowLinkOrNetworkCardIsNamedButNotTheTopology) {
    EXPECT_EQ(named_slow([](auto&) { return false; }), std::vector<int>{});
    EXPECT_EQ(named_slow([](auto& pair) { return pair.low == 1 && pair.high == 3; }), (std::vector{1, 3}));
    EXPECT_EQ(named_slow([](auto& pair) { return pair.high == 6 && !pair.same_host; }), std::vector{6});
}

TEST(Pairs, ALateRankReplacesItsSlowLinksAndIsListedOnce) {
    std::vector<Suspect> suspects = {{2, 1, "pairs"}, {5, 4, "pairs"}};
    blame_rank({1, -1, "sweep"}, suspects);
    blame_rank({1, -1, "sweep"}, suspects);
    EXPECT_EQ(suspects.size(), 2U);
    EXPECT_EQ(CaseResult{.suspects = suspects}.suspect_ranks(), (std::vector{1, 4, 5}));
}

TEST(Patterns, ASumOfManyRanksIsExactInEitherOrderAndMissesNoRank) {
    constexpr int kRanks = 300;
    constexpr int64_t kCount = 2000;
    for (const DType dtype : {DType::Int8, DType::Bf16, DType::Fp8E5M2, DType::Fp32}) {
        const Pattern pattern(dtype, Reduction::Sum, kRanks, 7, kCount);
        std::vector<std::vector<float>> inputs;
        for (int rank = 0; rank < kRanks; ++rank) {
            inputs.push_back(unpack(dtype, pattern.input(rank, 0)));
            ASSERT_NE(inputs.back(), std::vector<float>(kCount));
        }
        for (int order = 0; order < 2; ++order, std::reverse(inputs.begin(), inputs.end())) {
            std::vector<float> sum(kCount);
            for (const std::vector<float>& input : inputs) {
                for (int64_t i = 0; i < kCount; ++i) sum[i] = static_cast<float>(round_to(dtype, sum[i] + input[i]));
            }
            EXPECT_EQ(sum, unpack(dtype, pattern.reduced(0))) << name_of(dtype);
        }
    }
}

}  // namespace
}  // namespace rankcheck
