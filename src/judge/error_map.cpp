#include "judge/error_map.h"

#include <algorithm>
#include <array>
#include <boost/algorithm/string/join.hpp>

#include "core/parallel.h"
#include "judge/bound_gate.h"

namespace rankcheck {

ErrorMap map_errors(const Expectation& expectation, std::span<const double> actual) {
    const Shape& shape = expectation.shape;
    const Names& axes = expectation.axes;
    if (actual.empty() || axes.size() != shape.size()) return {};
    const auto split = std::ssize(shape) / 2;
    ErrorMap map{boost::join(Names{axes.begin(), axes.begin() + split}, ", "),
                 boost::join(Names{axes.begin() + split, axes.end()}, ", "),
                 elements({shape.begin(), shape.begin() + split}), elements({shape.begin() + split, shape.end()})};
    const int64_t lines = std::min<int64_t>(map.rows, 32);
    const int64_t width = std::min<int64_t>(map.columns, 64);
    map.cells.assign(lines, std::string(width, '0'));
    constexpr std::array kLevels = {0.25, 0.5, 1.0, 4.0, 64.0};
    parallel_for(lines * width, [&](int64_t cell) {
        const auto part = [](int64_t index, int64_t parts, int64_t total) {
            return Range{ceil_div(index * total, parts), ceil_div((index + 1) * total, parts)};
        };
        const Range rows = part(cell / width, lines, map.rows);
        const Range columns = part(cell % width, width, map.columns);
        double worst = 0;
        for (int64_t row = rows.begin; row < rows.end; ++row) {
            for (int64_t i = row * map.columns + columns.begin; i < row * map.columns + columns.end; ++i) {
                worst = std::max(worst, element_ratio(expectation, i, actual[i]));
            }
        }
        map.cells[cell / width][cell % width] =
            static_cast<char>('0' + (std::ranges::lower_bound(kLevels, worst) - kLevels.begin()));
    });
    return map;
}

}  // namespace rankcheck
