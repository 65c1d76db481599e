// The judge's vector code against its plain loops.
#include "core/random.h"
#include "judge/bound_gate.h"
#include "judge/noise_tests.h"
#include "tests/unit/vector_targets.h"

namespace rankcheck {
namespace {

// One more element, which has no noise and no bound, sends its row to the plain loops and adds nothing to it.
TEST(RowSums, VectorsGiveThePlainLoopsFigures) {
    constexpr int64_t kWidth = 64;
    for (const DType dtype : {DType::Bf16, DType::Fp16, DType::Fp32}) {
        for (int trial = 0; trial < 30; ++trial) {
            std::vector<double> draws(2 * kWidth);
            Random(trial, 0, "row").normal(0, draws);
            const double size = trial % 3 == 0 ? 1e-5 : 1;
            const double u = size * unit_roundoff(dtype);
            Expectation row{.dtype = dtype, .shape = {1, kWidth}, .row_length = kWidth, .freedom = {30}, .kin = {1}};
            std::vector<double> actual;
            for (int64_t c = 0; c < kWidth; ++c) {
                // Beside a power of two, the steps on the two sides differ.
                row.exact.push_back(c % 4 == 0 ? std::copysign(size, draws[c]) + draws[c + 1] * u : size * draws[c]);
                actual.push_back(round_to(dtype, row.exact[c] + 2 * u * draws[kWidth + c]));
            }
            row.bound.assign(kWidth, 4 * u);
            row.drift.assign(kWidth, u / 8);
            row.noise.assign(kWidth, u / 2);
            Expectation longer = row;
            longer.shape[1] = longer.row_length = kWidth + 1;
            for (std::vector<double>* term : {&longer.exact, &longer.drift, &longer.noise}) term->push_back(0);
            longer.bound.push_back(HUGE_VAL);
            std::vector<double> padded = actual;
            padded.push_back(0);
            const NoiseFindings plain = test_noise(longer, padded);
            on_every_vector_target([&] {
                const NoiseFindings fast = test_noise(row, actual);
                EXPECT_DOUBLE_EQ(limit_ratios(row, actual).bound, limit_ratios(longer, padded).bound);
                EXPECT_NEAR(fast.peak, plain.peak, 1e-6 * plain.peak);
                EXPECT_NEAR(fast.spread, plain.spread, 1e-6 * plain.spread);
                EXPECT_NEAR(fast.bias, plain.bias, 1e-6);
                EXPECT_NEAR(fast.row_ratios[0], plain.row_ratios[0], 1e-6 * plain.row_ratios[0]);
            });
        }
    }
}

}  // namespace
}  // namespace rankcheck
