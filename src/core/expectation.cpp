#include "core/expectation.h"

#include <algorithm>
#include <cmath>

namespace rankcheck {

Shape Expectation::rows_shape() const {
    const auto half = shape.begin() + std::ssize(shape) / 2;
    if (elements({half, shape.end()}) == row_width) return {shape.begin(), half};
    return {shape.begin(), row_width == 1 ? shape.end() : shape.end() - 1};
}

Shape Expectation::golden_shape() const {
    if (row_of.empty()) return shape;
    Shape result(shape.begin() + std::ssize(rows_shape()), shape.end());
    result.insert(result.begin(), std::ssize(exact) / row_width);
    return result;
}

void Expectation::append(Expectation& next) {
    for (const int64_t row : next.row_of) row_of.push_back(row < 0 ? row : row + std::ssize(exact) / row_width);
    for (size_t i = 0; i < terms().size(); ++i) {
        terms()[i]->insert(terms()[i]->end(), next.terms()[i]->begin(), next.terms()[i]->end());
    }
}

void Expectation::map_single_rows() {
    std::vector<int64_t> single(elements(shape) / row_length);
    for (int64_t row = 0; row < std::ssize(single); ++row) {
        const int64_t at = golden_index(row * row_length);
        single[row] = at < 0 ? -1 : at / row_length;
    }
    row_of = std::move(single);
    row_width = row_length;
}

std::vector<Stretch> Expectation::stretches(int64_t count) const {
    std::vector<Stretch> result;
    for (int64_t row = 0; row < std::ssize(row_of); ++row) {
        result.push_back({row * row_width, golden_index(row * row_width), row_width});
    }
    constexpr int64_t kUsualLength = 1 << 14;
    const int64_t length = noise.empty() ? kUsualLength : ceil_div(kUsualLength, row_length) * row_length;
    for (int64_t at = 0; row_of.empty() && at < count; at += length) {
        result.push_back({at, at, std::min(length, count - at)});
    }
    return result;
}

std::vector<double> Expectation::reference_beside(std::span<const double> actual) const {
    std::vector<double> result(actual.size());
    for (const Stretch& each : stretches(std::ssize(actual))) {
        for (int64_t i = 0; i < each.length; ++i) {
            const double own = actual[each.at + i];
            result[each.at + i] = each.golden >= 0 ? reference()[each.golden + i] : std::isfinite(own) ? own : 0;
        }
    }
    return result;
}

}  // namespace rankcheck
