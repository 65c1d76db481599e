#include "judge/bound_gate.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "core/parallel.h"
#include "judge/noise_tests.h"
#include "judge/row_sums.h"

namespace rankcheck {
namespace {

double element_residual(const Expectation& expectation, const Steps& steps, double actual, double golden) {
    if (!expectation.bit_exact) return steps.residual(actual, golden);
    return actual == golden && std::signbit(actual) == std::signbit(golden) ? 0 : HUGE_VAL;
}

struct StretchFindings {
    double bound = 0;
    int64_t unchecked = 0;
    bool unbounded = false;
};

void test_bound(const Expectation& expectation, const Steps& steps, std::span<const double> actual, int64_t first,
                StretchFindings& found) {
    if (const std::optional<double> ratio = ordinary_bound_ratio(expectation, steps, first, actual)) {
        found.bound = *ratio;
        return;
    }
    const double* golden = &expectation.reference()[first];
    const double* bound = &expectation.bound[first];
    double largest = 0;
    for (size_t i = 0; i < actual.size(); ++i) {
        const bool bounded = bound[i] < HUGE_VAL;
        const double used = bounded ? element_residual(expectation, steps, actual[i], golden[i]) : 0;
        if (used > 0 && !(used < largest * bound[i])) largest = std::max(largest, ratio_of(used, bound[i]));
        if (bounded && !steps.overflows(golden[i])) continue;
        found.unbounded = found.unbounded || !bounded;
        ++found.unchecked;
    }
    found.bound = largest;
}

// The steps of each type are made once, since a diagnosis asks for them at every element.
const Steps& steps_of(DType dtype) {
    static const std::vector<Steps> kSteps = [] {
        std::vector<Steps> all;
        for (int each = 0; each <= static_cast<int>(DType::Bool); ++each) all.emplace_back(static_cast<DType>(each));
        return all;
    }();
    return kSteps[static_cast<size_t>(dtype)];
}

}  // namespace

double LimitRatios::largest() const {
    return std::max({bound, peak.value_or(0), spread.value_or(0), bias.value_or(0), local.value_or(0)});
}

double half_step(DType dtype, double actual, double golden) {
    return steps_of(dtype).half(actual, golden);
}

double residual(DType dtype, double actual, double golden) {
    return steps_of(dtype).residual(actual, golden);
}

double allowed_residual(const Expectation& expectation, int64_t index) {
    if (expectation.noise.empty() || std::isinf(expectation.bound[index])) return expectation.bound[index];
    return std::min(expectation.bound[index], expectation.drift[index] + kPeakLimit * expectation.noise[index]);
}

double element_ratio(const Expectation& expectation, int64_t index, double actual) {
    const int64_t at = expectation.golden_index(index);
    if (at < 0) return std::isfinite(actual) ? 0 : HUGE_VAL;
    if (!(expectation.bound[at] < HUGE_VAL)) return 0;
    return ratio_of(element_residual(expectation, steps_of(expectation.dtype), actual, expectation.reference()[at]),
                    allowed_residual(expectation, at));
}

std::vector<int64_t> wrong_elements(const Expectation& expectation, std::span<const double> actual) {
    const std::vector<Stretch> stretches = expectation.stretches(std::ssize(actual));
    std::vector<std::vector<int64_t>> found(stretches.size());
    parallel_for(std::ssize(stretches), [&](int64_t index) {
        for (int64_t i = stretches[index].at; i < stretches[index].at + stretches[index].length; ++i) {
            if (element_ratio(expectation, i, actual[i]) > 1) found[index].push_back(i);
        }
    });
    size_t count = 0;
    for (const std::vector<int64_t>& part : found) count += part.size();
    std::vector<int64_t> wrong;
    wrong.reserve(count);
    for (const std::vector<int64_t>& part : found) wrong.insert(wrong.end(), part.begin(), part.end());
    return wrong;
}

LimitRatios limit_ratios(const Expectation& expectation, std::span<const double> actual) {
    const Steps& steps = steps_of(expectation.dtype);
    const std::vector<Stretch> stretches = expectation.stretches(std::ssize(actual));
    std::vector<StretchFindings> findings(stretches.size());
    parallel_for(std::ssize(stretches), [&](int64_t index) {
        const Stretch& stretch = stretches[index];
        const std::span<const double> values = actual.subspan(stretch.at, stretch.length);
        if (stretch.golden < 0) {
            const bool finite =
                std::all_of(values.begin(), values.end(), [](double value) { return std::isfinite(value); });
            findings[index] = {.bound = finite ? 0 : HUGE_VAL, .unchecked = stretch.length};
            return;
        }
        test_bound(expectation, steps, values, stretch.golden, findings[index]);
    });

    LimitRatios ratios;
    int64_t unchecked = 0;
    for (const StretchFindings& found : findings) {
        ratios.bound = std::max(ratios.bound, found.bound);
        ratios.unbounded = ratios.unbounded || found.unbounded;
        unchecked += found.unchecked;
    }
    if (unchecked > 0) ratios.coverage = 1 - static_cast<double>(unchecked) / static_cast<double>(actual.size());
    if (expectation.noise.empty()) return ratios;
    const NoiseFindings noise = test_noise(expectation, actual);
    std::tie(ratios.peak, ratios.spread, ratios.bias, ratios.local) =
        std::tie(noise.peak, noise.spread, noise.bias, noise.local);
    return ratios;
}

}  // namespace rankcheck
