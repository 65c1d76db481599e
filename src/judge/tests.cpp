#include "judge/tests.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "core/digest.h"

namespace rankcheck {
namespace {

constexpr double kPeakLimit = 7;     // standard deviations
constexpr double kSpreadMargin = 4;  // over the square root of the sample size
constexpr double kBiasFloor = 0.08;  // of a standard deviation
constexpr double kBiasMargin = 6;    // standard errors

double share_of(double used, double limit) {
    if (used == 0) return 0;
    return std::isinf(used) ? used : used / limit;
}

double element_residual(const Expectation& expectation, int64_t index, double actual) {
    const double golden = expectation.reference()[index];
    if (!expectation.bit_exact) return residual(expectation.dtype, actual, golden);
    return actual == golden && std::signbit(actual) == std::signbit(golden) ? 0 : HUGE_VAL;
}

// The errors of rows with the same golden, which a kernel is likely to round the same way.
struct Sample {
    double sum = 0;
    double squares = 0;
    double count = 0;
};

// z is the part of a residual that drift does not explain, in standard deviations, and positive away from zero.
void test_statistics(const Expectation& expectation, std::span<const double> actual, Shares& shares) {
    std::unordered_map<uint64_t, Sample> samples;
    std::vector<double> rounded(expectation.row_length);
    double peak = 0;
    for (int64_t first = 0; first < std::ssize(actual); first += expectation.row_length) {
        Sample row;
        for (int64_t i = first; i < first + expectation.row_length; ++i) {
            const double golden = expectation.reference()[i];
            rounded[i - first] = round_to(expectation.dtype, golden);
            if (expectation.noise[i] == 0 || std::isinf(expectation.bound[i])) continue;
            const double size =
                share_of(std::max(0.0, element_residual(expectation, i, actual[i]) - expectation.drift[i]),
                         expectation.noise[i]);
            peak = std::max(peak, size);
            row = {row.sum + ((actual[i] > golden) == (golden > 0) ? size : -size), row.squares + size * size,
                   row.count + 1};
        }
        if (row.count == 0) continue;
        Sample& sample = samples[digest(std::as_bytes(std::span(rounded)))];
        sample = {sample.sum + row.sum, sample.squares + row.squares, sample.count + row.count};
    }
    shares.peak = shares.spread = shares.bias = peak / kPeakLimit;
    if (peak == 0 || peak > 1e100) return;

    double means = 0;
    double squared_means = 0;
    double mean_squares = 0;
    for (const auto& [key, sample] : samples) {
        means += sample.sum / sample.count;
        squared_means += sample.sum / sample.count * (sample.sum / sample.count);
        mean_squares += sample.squares / sample.count;
    }
    const auto n = static_cast<double>(samples.size());
    shares.spread = std::sqrt(mean_squares / n) / (1 + kSpreadMargin / std::sqrt(n));
    shares.bias = std::abs(means / n) / (kBiasFloor + kBiasMargin * std::sqrt(squared_means) / n);
}

}  // namespace

double Shares::largest() const {
    return std::max({bound, peak.value_or(0), spread.value_or(0), bias.value_or(0)});
}

double half_step(DType dtype, double actual, double golden) {
    const int least_exponent = 1 - info(dtype).bias;
    const int exponent = actual == 0 ? least_exponent : std::max(std::ilogb(actual), least_exponent);
    const double power = std::ldexp(1.0, exponent);
    // Below a power of two the values are twice as dense.
    const bool steps_down =
        std::abs(actual) == power && exponent > least_exponent && (actual > 0 ? golden < actual : golden > actual);
    return power * unit_roundoff(dtype) / (steps_down ? 2 : 1);
}

double residual(DType dtype, double actual, double golden) {
    if (std::isnan(actual) || !std::isfinite(golden)) return actual == golden ? 0 : HUGE_VAL;
    if (std::isinf(actual)) {
        const double overflow = info(dtype).max + half_step(dtype, info(dtype).max, HUGE_VAL);
        return std::max(0.0, overflow - (actual > 0 ? golden : -golden));
    }
    return std::max(0.0, std::abs(actual - golden) - half_step(dtype, actual, golden));
}

double allowed_residual(const Expectation& expectation, int64_t index) {
    if (expectation.noise.empty() || std::isinf(expectation.bound[index])) return expectation.bound[index];
    return std::min(expectation.bound[index], expectation.drift[index] + kPeakLimit * expectation.noise[index]);
}

double element_share(const Expectation& expectation, int64_t index, double actual) {
    if (!(expectation.bound[index] < HUGE_VAL)) return 0;
    return share_of(element_residual(expectation, index, actual), allowed_residual(expectation, index));
}

Shares run_tests(const Expectation& expectation, std::span<const double> actual) {
    Shares shares;
    double unchecked = 0;
    for (int64_t i = 0; i < std::ssize(actual); ++i) {
        const bool bounded = expectation.bound[i] < HUGE_VAL;
        if (bounded) {
            shares.bound =
                std::max(shares.bound, share_of(element_residual(expectation, i, actual[i]), expectation.bound[i]));
        }
        shares.unbounded = shares.unbounded || !bounded;
        if (!bounded || std::isinf(round_to(expectation.dtype, expectation.reference()[i]))) ++unchecked;
    }
    if (unchecked > 0) shares.coverage = 1 - unchecked / static_cast<double>(actual.size());
    if (!expectation.noise.empty()) test_statistics(expectation, actual, shares);
    return shares;
}

}  // namespace rankcheck
