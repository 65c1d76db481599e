#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "golden/allreduce.h"
#include "golden/attention.h"
#include "golden/cdist.h"
#include "golden/crowding.h"
#include "golden/visibility.h"

namespace rankcheck::golden {
namespace {

using Rows = std::vector<std::vector<float>>;

// One group, with a row of `x` for each rank.
Expectation sum_of(const Rows& x, Quantizer quantizer, Algorithm algorithm) {
    const auto length = std::ssize(x[0]);
    return allreduce({static_cast<int>(x.size()),
                      1,
                      length,
                      length,
                      DType::Fp32,
                      quantizer,
                      algorithm,
                      {},
                      [&](int rank, int64_t, std::span<float> values) {
                          std::copy(x[rank].begin(), x[rank].end(), values.begin());
                      }});
}

TEST(Quantizer, ScalesFollowTheirRules) {
    const Quantizer mx{DType::Fp8E4M3, DType::Fp8E8M0};
    EXPECT_EQ(mx.scale_for(256), 1);
    EXPECT_EQ(mx.scale_for(std::nextafter(256.0F, 0.0F)), 0.5);
    EXPECT_EQ(mx.scale_for(0), 0x1p-127);
    EXPECT_EQ(mx.code_for(500), 448);
    EXPECT_EQ(Quantizer{DType::Int8}.scale_for(254), 2);
    EXPECT_EQ(Quantizer{DType::Int8}.scale_for(0), 1);
    EXPECT_EQ(Quantizer{DType::Fp8E5M2}.scale_for(1e-44F), 1);  // the quotient underflows
}

TEST(AllReduce, OneShotRoundsTiesToEvenAndKeepsTheExactSum) {
    const Expectation sum = sum_of({{127, 0.5, 1.5}, {254, 5, -7}}, {DType::Int8}, Algorithm::OneShot);
    EXPECT_EQ(sum.exact, (std::vector<double>{381, 5.5, -5.5}));
    EXPECT_EQ(sum.model, (std::vector<double>{381, 0 + 4, 2 - 8}));
    EXPECT_NEAR(sum.bound[2], 3 * 0x1p-24 * 10, 1e-12);
}

TEST(AllReduce, OnlyAnElementNearATieMayTakeEitherCode) {
    // Both scales are 0.1, and that of the sum 0.2, so the sum 0.1 + 0.2 has the quotient 1.5.
    const Expectation sum = sum_of({{12.7F, 0.1F, 0.2F}, {12.7F, 0.2F, 0.2F}}, {DType::Int8}, Algorithm::TwoShot);
    EXPECT_NEAR(sum.bound[1], 0.2, 1e-5);
    EXPECT_LT(sum.bound[0], 2e-5);
    EXPECT_LT(sum.bound[2], 1e-6);
}

TEST(AllReduce, ATieInASumThatNeverRoundsHasOneAnswer) {
    const Expectation sum = sum_of({{256, 16}, {128, 1}}, {DType::Fp8E4M3, DType::Fp8E8M0}, Algorithm::TwoShot);
    EXPECT_EQ(sum.model[1], 16);  // 17 lies halfway to 18
    EXPECT_LT(sum.bound[1], 1e-5);
}

TEST(Quantizer, AGroupNearAPowerOfTwoMayTakeEitherScale) {
    const Quantizer mx{DType::Fp8E4M3, DType::Fp8E8M0};
    std::vector<Enclosure> near = {{512, 511.999, 512.001}};
    std::vector<Enclosure> clear = {{520, 519.999, 520.001}};
    mx.through_wire(near);
    mx.through_wire(clear);
    EXPECT_EQ(near[0].low, 448);  // saturated under the smaller scale
    EXPECT_EQ(near[0].high, 512);
    EXPECT_EQ(clear[0].radius(), 0);
}

// Keys score by their bias alone.
Expectation attend_with(const std::vector<double>& bias, const std::vector<float>& v) {
    const auto zeros = [](int64_t, int64_t, int64_t, std::span<float> row) { row[0] = 0; };
    return attention({.dtype = DType::Bf16,
                      .kv_len = std::ssize(v),
                      .q = zeros,
                      .k = zeros,
                      .v = [&](int64_t, int64_t key, int64_t, std::span<float> row) { row[0] = v[key]; },
                      .bias = [&](int64_t, int64_t, int64_t,
                                  std::span<double> row) { std::copy(bias.begin(), bias.end(), row.begin()); }});
}

TEST(Attention, WeighsValuesByTheSoftmax) {
    const Expectation row = attend_with({0, std::log(3.0), -HUGE_VAL}, {4, 8, 1e30F});
    EXPECT_NEAR(row.exact[0], 7, 1e-14);
    EXPECT_NEAR(row.bound[0], 7 * 0x1p-8, 1e-3);  // the probabilities' rounding, and little else
}

TEST(Attention, ARowThatSeesNothingMustBeExactlyZero) {
    const Expectation row = attend_with({-HUGE_VAL, -HUGE_VAL}, {4, 8});
    EXPECT_EQ(row.exact[0], 0);
    EXPECT_EQ(row.bound[0], 0);
}

TEST(Attention, AHugeMaskLeavesABoundUnlessItCoversTheWholeRow) {
    EXPECT_LT(attend_with({0, -3e38}, {4, 8}).bound[0], 0.02);
    EXPECT_EQ(attend_with({-1e9, -1e9}, {4, 8}).bound[0], HUGE_VAL);
}

TEST(Attention, ManyEqualProbabilitiesAreCrowded) {
    std::vector<double> probabilities(12, 0.01);
    probabilities.insert(probabilities.end(), {0.2, 0.2, 0.2, 0.28});
    const std::vector<float> counts = multiplicities(probabilities, DType::Bf16);
    EXPECT_EQ(counts[0], kCrowded);
    EXPECT_EQ(counts[12], 3);
    EXPECT_EQ(counts[15], 1);
}

TEST(Attention, KeptRangesCountFromTheOldestRemovedToken) {
    const std::vector<CacheStep> steps = {{0, {}, 6}, {4, {{1, 3}}, 2}};
    EXPECT_EQ(cache_seen_by(steps, 5), (Shape{0, 1, 2, 3, 4, 5}));
    EXPECT_EQ(cache_seen_by(steps, 6), (Shape{0, 1, 3, 4, 6, 7}));
}

TEST(Cdist, EveryKindOfNorm) {
    const std::vector<float> a = {1, -0.0F, 5};
    const std::vector<float> b = {4, 0, 1};
    const auto norm = [&](double p) { return cdist({DType::Fp32, 3, p, {}, a, b}).exact[0]; };
    EXPECT_EQ(norm(0), 2);
    EXPECT_EQ(norm(1), 7);
    EXPECT_EQ(norm(2), 5);
    EXPECT_EQ(norm(HUGE_VAL), 4);
    EXPECT_NEAR(norm(3), std::cbrt(91), 1e-14);
    EXPECT_NEAR(norm(1000), 4, 1e-14);
}

}  // namespace
}  // namespace rankcheck::golden
