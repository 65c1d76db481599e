#include "judge/place.h"

#include <fmt/core.h>

#include <boost/algorithm/string/join.hpp>

#include "judge/noise_tests.h"

namespace rankcheck {
namespace {

constexpr int kMostRunsNamed = 3;

struct MarkedAxis {
    std::string name;
    std::vector<bool> marked;
    int first = 0;  // the index of the first mark

    // Empty if the marks are all over it.
    std::string text() const {
        std::vector<int> indices;
        int64_t runs = 0;
        for (int i = 0; i < std::ssize(marked); ++i) {
            if (!marked[i]) continue;
            runs += i == 0 || !marked[i - 1] ? 1 : 0;
            indices.push_back(first + i);
        }
        if (indices.empty() || indices.size() == marked.size()) return "";
        if (indices.size() == 1) return fmt::format("{} {}", name, indices[0]);
        const std::string several = name + (name.ends_with("ch") ? "es" : "s");
        // A few scattered indices, or a few that are missing, are chance.
        const bool dense = std::ssize(indices) >= 2 * runs && 8 * indices.size() <= 7 * marked.size();
        if (runs <= kMostRunsNamed && dense) return fmt::format("{} {}", several, rank_list(indices));
        const bool narrow = indices.size() > 3 && int64_t{4} * (indices.back() - indices[0]) < std::ssize(marked);
        return narrow ? fmt::format("{} {}-{}", several, indices[0], indices.back()) : "";
    }
};

class MarkedAxes {
  public:
    explicit MarkedAxes(const Expectation& of) : of_(of) {
        for (size_t axis = 0; axis < of.shape.size(); ++axis) {
            axes_.push_back({axis < of.axes.size() ? of.axes[axis] : "", std::vector<bool>(of.shape[axis]),
                             of.origin.empty() ? 0 : static_cast<int>(of.origin[axis])});
        }
        if (of.block_length > 0) {
            blocks_ = {of.block_name, std::vector<bool>(ceil_div(of.shape.back(), of.block_length))};
        }
    }

    // Indices often come in order, and then most of them share all but their last coordinate.
    void mark(int64_t index) {
        const int64_t width = of_.shape.back();
        if (!row_.holds(index)) {
            int64_t rest = index / width;
            row_ = {rest * width, (rest + 1) * width};
            for (size_t axis = axes_.size() - 1; axis-- > 0; rest /= of_.shape[axis]) {
                axes_[axis].marked[rest % of_.shape[axis]] = true;
            }
        }
        axes_.back().marked[index - row_.begin] = true;
        if (of_.block_length > 0) blocks_.marked[(index - row_.begin) / of_.block_length] = true;
    }

    std::string text() const {
        Names parts;
        for (const MarkedAxis& axis : axes_) {
            const bool last = &axis == &axes_.back();
            const std::string of_blocks = last ? blocks_.text() : "";
            parts.push_back(of_blocks);
            // The columns of whole blocks say nothing more.
            const bool repeats = !of_blocks.empty() && 2 * std::ranges::count(axis.marked, true) > of_.block_length;
            if (!axis.name.empty() && !repeats) parts.push_back(axis.text());
        }
        std::erase(parts, "");
        return boost::join(parts, ", ");
    }

  private:
    const Expectation& of_;
    std::vector<MarkedAxis> axes_;
    MarkedAxis blocks_;
    Range row_;  // of the last axis, that was marked last
};

}  // namespace

std::string describe_place(const Expectation& expectation, std::span<const double> actual,
                           const std::vector<int64_t>& wrong) {
    if (expectation.shape.empty()) return "";
    MarkedAxes axes(expectation);
    for (const int64_t index : wrong) axes.mark(index);
    if (expectation.noise.empty()) return axes.text();
    const NoiseFindings found = test_noise(expectation, actual);
    const int64_t width = expectation.row_length;
    std::vector<bool> has_wrong(found.rows.size());
    for (auto next = wrong.begin(); next != wrong.end();) {
        has_wrong[*next / width] = true;
        next = std::lower_bound(next, wrong.end(), (*next / width + 1) * width);
    }
    const bool by_channel = std::ranges::count(found.channels, true) > 0;
    for (int64_t row = 0; row < std::ssize(found.rows); ++row) {
        if (!found.rows[row] || has_wrong[row]) continue;
        for (int64_t c = 0; c < width; ++c) {
            if (!by_channel || found.channels[c]) axes.mark(row * width + c);
        }
    }
    return axes.text();
}

}  // namespace rankcheck
