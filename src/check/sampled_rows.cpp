#include "check/sampled_rows.h"

#include <algorithm>
#include <cmath>

#include "judge/noise_tests.h"

namespace rankcheck {
namespace {

constexpr size_t kEvenRows = 16;
constexpr size_t kWorstRows = 6;

// Those that have a golden with noise, and finite values.
std::vector<int64_t> usable_rows(const JudgedOutput& output) {
    const int64_t width = output.golden.row_length;
    std::vector<int64_t> rows;
    for (int64_t row = 0; !output.golden.noise.empty() && row < std::ssize(output.actual) / width; ++row) {
        const int64_t at = output.golden.golden_index(row * width);
        if (at < 0 || std::ranges::max(std::span(output.golden.noise).subspan(at, width)) == 0) continue;
        if (std::ranges::all_of(output.actual.subspan(row * width, width), [](double x) { return std::isfinite(x); })) {
            rows.push_back(row);
        }
    }
    return rows;
}

SampledOutput sample_of(const JudgedOutput& output, std::vector<int64_t> rows) {
    if (rows.empty()) return {};
    const int64_t width = output.golden.row_length;
    const int64_t first = output.block ? output.block->first_element / width : 0;
    for (int64_t& row : rows) row += first;
    SampledOutput result{output.plan.op().sample(output.inputs, output.rank, rows)};
    if (!result.sample) return {};
    for (const int64_t row : result.sample->rows()) {
        const auto values = output.actual.subspan((row - first) * width, width);
        result.actual.insert(result.actual.end(), values.begin(), values.end());
    }
    return result;
}

}  // namespace

SampledOutput sample_evenly(const JudgedOutput& output) {
    const std::vector<int64_t> all = usable_rows(output);
    if (all.size() <= kEvenRows) return sample_of(output, all);
    // One from each stretch, at a place that keeps clear of any stride of heads.
    std::vector<int64_t> rows;
    const size_t stretch = all.size() / kEvenRows;
    for (size_t i = 0; i < kEvenRows; ++i) rows.push_back(all[i * all.size() / kEvenRows + (i * 7919 + 1) % stretch]);
    return sample_of(output, rows);
}

SampledOutput sample_worst(const JudgedOutput& output) {
    std::vector<int64_t> rows = usable_rows(output);
    if (rows.empty()) return {};
    const std::vector<float> spreads = test_noise(output.golden, output.actual).row_spreads;
    const auto count = static_cast<ptrdiff_t>(std::min(rows.size(), kWorstRows));
    std::ranges::partial_sort(rows, rows.begin() + count, {},
                              [&](int64_t row) { return std::pair(-spreads[row], row); });
    // Rows that are right would only hide a mistake that few rows have.
    const auto faint =
        std::find_if(rows.begin() + 1, rows.begin() + count, [&](int64_t row) { return spreads[row] < 1; });
    rows.erase(spreads[rows[0]] < 2 ? rows.begin() + count : faint, rows.end());
    return sample_of(output, rows);
}

}  // namespace rankcheck
