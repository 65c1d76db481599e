#include "judge/noise_tests.h"

#include <boost/math/special_functions/erf.hpp>
#include <numbers>
#include <unordered_map>

#include "core/convert.h"
#include "core/digest.h"
#include "core/parallel.h"
#include "judge/row_sums.h"

namespace rankcheck {
namespace {

constexpr double kSpreadMargin = 4;  // over the square root of the sample size
constexpr double kBiasFloor = 0.08;  // of a standard deviation
constexpr double kBiasMargin = 6;    // standard errors

// The chance that the local tests fail a right output is shared equally among them, and then among each one's groups.
constexpr double kLocalFalseAlarms = 1e-6;
constexpr int kLocalTests = 8;

constexpr int64_t kTileTokens = 16;
constexpr int64_t kTokensInTask = 64 * kTileTokens;

struct RowStatistics {
    uint64_t digest = 0;  // of the rounded golden; a kernel is likely to round equal rows the same way
    uint64_t kin = 0;
    float mean = 0;    // of z
    float spread = 0;  // the mean of its square
    float peak = 0;
    float freedom = 0;   // 0 for a row that is not tested
    float few_keys = 0;  // about 1 over the number of roundings that make its noise
    float whole = 0;     // the mean square of the error with the output's rounding left in, over what is usual for both
    float freedom_of_whole = 0;
};

// Rows that are tested together. Equal rows err alike, so m of them add m^2 times one's variance.
class RowGroup {
  public:
    void add(const RowStatistics& row) {
        if (row.freedom == 0) return;
        const double pairs = 2 * std::max(copies_[row.digest]++, kin_[row.kin]++) + 1;
        ++rows_;
        means_ += row.mean;
        spreads_ += row.spread;
        variance_ += pairs / row.freedom;
        channel_variance_ += pairs;
        variance_of_means_ += pairs * std::min(1.0, 1.0 / row.freedom + row.few_keys);
    }

    double rows() const { return rows_; }
    double mean() const { return means_ / rows_; }
    double spread() const { return spreads_ / rows_; }
    double freedom() const { return rows_ * rows_ / variance_; }
    double freedom_of_channel() const { return rows_ * rows_ / channel_variance_; }
    double standard_error() const { return std::sqrt(variance_of_means_) / rows_; }

  private:
    std::unordered_map<uint64_t, double> copies_;
    std::unordered_map<uint64_t, double> kin_;
    double rows_ = 0;
    double means_ = 0;
    double spreads_ = 0;
    double variance_ = 0;
    double channel_variance_ = 0;
    double variance_of_means_ = 0;
};

// The limits of a test that is applied to so many groups.
class GroupLimits {
  public:
    explicit GroupLimits(int64_t groups)
        : deviations_(std::numbers::sqrt2 *
                      boost::math::erfc_inv(kLocalFalseAlarms / kLocalTests / std::max<double>(groups, 1))) {}

    // The limit is the chi-squared quantile in the form of Wilson and Hilferty, which errs high in the tail.
    double spread_ratio(double spread, double freedom) const {
        const double variance = 2 / (9 * freedom);
        const double root = 1 - variance + deviations_ * std::sqrt(variance);
        return std::sqrt(spread / (root * root * root));
    }

    double bias_ratio(const RowGroup& group) const {
        return std::abs(group.mean()) / (kBiasFloor + deviations_ * group.standard_error());
    }

  private:
    double deviations_;
};

// The rows of an output as lines of tokens. In attention a line is one head of one sequence.
struct Lines {
    explicit Lines(const Expectation& of) : tokens(elements(of.shape) / of.row_length) {
        const auto axis = std::ranges::find(of.axes, "token") - of.axes.begin();
        if (axis >= std::min(std::ssize(of.axes), std::ssize(of.shape)) || tokens == 0) return;
        stride = std::max<int64_t>(1, elements({of.shape.begin() + axis + 1, of.shape.end()}) / of.row_length);
        count = tokens / of.shape[axis];
        tokens = of.shape[axis];
    }

    int64_t row(int64_t line, int64_t token) const { return (line / stride * tokens + token) * stride + line % stride; }
    int64_t tiles() const { return count * ceil_div(tokens, kTileTokens); }

    int64_t tokens;
    int64_t stride = 1;
    int64_t count = 1;
};

class NoiseTests {
  public:
    NoiseTests(const Expectation& expectation, std::span<const double> actual)
        : expectation_(expectation),
          actual_(actual),
          steps_(expectation.dtype),
          lines_(expectation),
          width_(expectation.row_length),
          tasks_in_line_(ceil_div(lines_.tokens, kTokensInTask)),
          rows_(actual.size() / width_),
          tasks_(lines_.count * tasks_in_line_),
          tile_channels_(lines_.tiles() * width_),
          tile_limits_(lines_.tiles()),
          line_limits_(lines_.count),
          line_channels_(lines_.count * width_) {}

    NoiseFindings run() {
        parallel_for(std::ssize(tasks_), [this](int64_t task) { measure(task); });
        found_.rows.resize(rows_.size());
        found_.row_ratios.resize(rows_.size());
        found_.channels.resize(width_);
        test_whole();
        test_rows();
        for (int64_t line = 0; line < lines_.count; ++line) test_line(line);
        return std::move(found_);
    }

  private:
    struct ChannelOfTile {
        int64_t first_token;
        int64_t channel;
    };

    struct Task {
        std::vector<double> squares;  // of z, for each channel, over the tiles in which that channel passed
        std::vector<ChannelOfTile> failed;
        double worst = 0;
    };

    // Returns its z squared.
    double add_element(int64_t at, double value, double rounded, RowSums& sums) const {
        constexpr double kMostSize = 1e18;  // keeps the sums finite
        const double noise = expectation_.noise[at];
        if (noise == 0 || std::isinf(expectation_.bound[at])) return 0;
        const double golden = expectation_.reference()[at];
        const double drift = expectation_.drift[at];
        const double size = std::max(0.0, steps_.residual(value, golden) - drift) / noise;
        sums.peak = std::max(sums.peak, size);
        const double capped = std::min(size, kMostSize);
        sums.signed_sizes += (value > golden) == (golden > 0) ? capped : -capped;
        sums.squares += capped * capped;
        sums.noises += noise;
        sums.bounds += expectation_.bound[at];
        ++sums.count;
        if (!std::isfinite(rounded) || !std::isfinite(value)) return capped * capped;
        // A golden near a tie is rounded by more than the usual, however small the noise is.
        const double rounding =
            std::max(steps_.half(rounded, rounded) * std::numbers::inv_sqrt3, std::abs(rounded - golden));
        const double inverse = 1 / (noise * noise + rounding * rounding);
        const double error = std::max(0.0, std::abs(value - golden) - drift);
        sums.whole += std::min(error * error * inverse, kMostSize);
        sums.share_of_noise += noise * noise * inverse;
        return capped * capped;
    }

    // Adds each channel's z squared to `squares`.
    RowStatistics measure_row(int64_t row, std::span<double> rounded, std::span<double> squares) const {
        const int64_t first = expectation_.golden_index(row * width_);
        if (first < 0) return {};
        round_array(expectation_.dtype, std::span(expectation_.reference()).subspan(first, width_), rounded);
        const std::span<const double> values = actual_.subspan(row * width_, width_);
        const std::optional<RowSums> ordinary = sum_ordinary_row(expectation_, steps_, first, values, rounded, squares);
        RowSums sums = ordinary.value_or(RowSums{});
        for (int64_t c = 0; !ordinary && c < width_; ++c) {
            squares[c] += add_element(first + c, values[c], rounded[c], sums);
        }
        if (sums.count == 0) return {};
        const bool known = !expectation_.freedom.empty();
        const double freedom = known ? std::clamp(expectation_.freedom[first / width_], 1.0, sums.count) : 1;
        const double share = sums.share_of_noise / sums.count;
        const uint64_t own = digest(std::as_bytes(rounded));
        // Where the channels are much alike, their roundings may be too.
        const double freedom_of_whole = freedom < 8 ? freedom : 1 / (share * share / freedom + 1 / sums.count);
        return {.digest = own,
                .kin = known ? static_cast<uint64_t>(expectation_.kin[first / width_]) : own,
                .mean = static_cast<float>(sums.signed_sizes / sums.count),
                .spread = static_cast<float>(sums.squares / sums.count),
                .peak = sums.peak < 1e18 ? static_cast<float>(sums.peak) : HUGE_VALF,
                .freedom = static_cast<float>(freedom),
                .few_keys = static_cast<float>(3 * std::pow(sums.noises / sums.bounds, 2)),
                .whole = static_cast<float>(sums.whole / sums.count),
                .freedom_of_whole = static_cast<float>(freedom_of_whole)};
    }

    void measure(int64_t index) {
        Task& task = tasks_[index];
        task.squares.resize(width_);
        std::vector<double> rounded(width_);
        std::vector<double> squares(width_);
        const int64_t begin = index % tasks_in_line_ * kTokensInTask;
        for (int64_t first = begin; first < std::min(begin + kTokensInTask, lines_.tokens); first += kTileTokens) {
            std::ranges::fill(squares, 0);
            RowGroup tile;
            for (int64_t token = first; token < std::min(first + kTileTokens, lines_.tokens); ++token) {
                const int64_t row = lines_.row(index / tasks_in_line_, token);
                tile.add(rows_[row] = measure_row(row, rounded, squares));
            }
            // Without their kin, rows that err alike in a channel would count as independent.
            if (tile.rows() == 0 || expectation_.kin.empty()) continue;
            const double unit = tile_channels_.spread_ratio(1 / tile.rows(), tile.freedom_of_channel());
            task.worst = std::max(task.worst, unit * std::sqrt(std::ranges::max(squares)));
            for (int64_t c = 0; c < width_; ++c) {
                if (unit * unit * squares[c] > 1) {
                    task.failed.push_back({first, c});
                } else {
                    task.squares[c] += squares[c];
                }
            }
        }
    }

    // Here a row is one sample whatever its freedom, and so are all rows with the same golden.
    void test_whole() {
        struct Sample {
            double mean = 0;
            double spread = 0;
            double rows = 0;
        };
        std::unordered_map<uint64_t, Sample> samples;
        double peak = 0;
        for (const RowStatistics& row : rows_) {
            found_.row_spreads.push_back(row.spread);
            if (row.freedom == 0) continue;
            peak = std::max<double>(peak, row.peak);
            Sample& sample = samples[row.digest];
            sample = {sample.mean + row.mean, sample.spread + row.spread, sample.rows + 1};
        }
        found_.peak = found_.spread = found_.bias = peak / kPeakLimit;
        if (peak == 0 || std::isinf(peak)) return;
        double means = 0;
        double squared_means = 0;
        double spreads = 0;
        for (const auto& [key, sample] : samples) {
            means += sample.mean / sample.rows;
            squared_means += sample.mean / sample.rows * (sample.mean / sample.rows);
            spreads += sample.spread / sample.rows;
        }
        const auto n = static_cast<double>(samples.size());
        found_.spread = std::sqrt(spreads / n) / (1 + kSpreadMargin / std::sqrt(n));
        found_.bias = std::abs(means / n) / (kBiasFloor + kBiasMargin * std::sqrt(squared_means) / n);
    }

    // Returns whether it fails.
    bool note(double ratio, const char* test) {
        if (ratio > found_.local) std::tie(found_.local, found_.local_test) = std::pair(ratio, test);
        return ratio > 1;
    }

    void test_rows() {
        const GroupLimits limits(std::ssize(rows_));
        for (size_t index = 0; index < rows_.size(); ++index) {
            const RowStatistics& row = rows_[index];
            if (row.freedom == 0) continue;
            found_.row_ratios[index] = static_cast<float>(std::max(
                limits.spread_ratio(row.spread, row.freedom), limits.spread_ratio(row.whole, row.freedom_of_whole)));
            const bool wide = note(found_.row_ratios[index], "the errors of a row are too large");
            whole_rows_fail_ = whole_rows_fail_ || wide;
            found_.rows[index] = wide || row.peak > kPeakLimit;
        }
    }

    RowGroup group_of(int64_t line, Range tokens, bool with_marked) const {
        RowGroup group;
        for (int64_t token = tokens.begin; token < tokens.end; ++token) {
            if (with_marked || !found_.rows[lines_.row(line, token)]) group.add(rows_[lines_.row(line, token)]);
        }
        return group;
    }

    void mark(int64_t line, Range tokens) {
        for (int64_t token = tokens.begin; token < tokens.end; ++token) found_.rows[lines_.row(line, token)] = true;
    }

    // The group is marked only if its smaller parts that failed do not account for it.
    RowGroup test_group(int64_t line, Range tokens, const GroupLimits& limits, const char* wide, const char* leaning) {
        RowGroup all = group_of(line, tokens, true);
        if (all.rows() == 0) return all;
        const bool too_wide = note(limits.spread_ratio(all.spread(), all.freedom()), wide);
        if (!note(limits.bias_ratio(all), leaning) && !too_wide) return all;
        const RowGroup rest = group_of(line, tokens, false);
        // Where most of it has failed, the rest is too small to test.
        if (2 * rest.rows() < all.rows() ||
            std::max(limits.spread_ratio(rest.spread(), rest.freedom()), limits.bias_ratio(rest)) > 1) {
            mark(line, tokens);
            whole_rows_fail_ = true;
        }
        return all;
    }

    void test_line(int64_t line) {
        const auto tile_at = [this](int64_t first) {
            return Range{first, std::min(first + kTileTokens, lines_.tokens)};
        };
        for (int64_t first = 0; first < lines_.tokens; first += kTileTokens) {
            test_group(line, tile_at(first), tile_limits_, "the errors of a tile are too large",
                       "the errors of a tile lean one way");
        }
        const RowGroup all = test_group(line, {0, lines_.tokens}, line_limits_, "the errors of a head are too large",
                                        "the errors of a head lean one way");
        std::vector<double> squares(width_);
        for (const Task& task : std::span(tasks_).subspan(line * tasks_in_line_, tasks_in_line_)) {
            note(task.worst, "the errors of a channel are too large in a tile");
            for (const ChannelOfTile& each : task.failed) mark_channel(line, tile_at(each.first_token), each.channel);
            for (int64_t c = 0; c < width_; ++c) squares[c] += task.squares[c];
        }
        for (int64_t c = 0; all.rows() > 0 && c < width_; ++c) {
            if (note(line_channels_.spread_ratio(squares[c] / all.rows(), all.freedom_of_channel()),
                     "the errors of a channel are too large in a head")) {
                mark_channel(line, {0, lines_.tokens}, c);
            }
        }
    }

    void mark_channel(int64_t line, Range tokens, int64_t channel) {
        if (whole_rows_fail_) return;
        found_.channels[channel] = true;
        if (group_of(line, tokens, false).rows() == group_of(line, tokens, true).rows()) mark(line, tokens);
    }

    const Expectation& expectation_;
    std::span<const double> actual_;
    Steps steps_;
    Lines lines_;
    int64_t width_;
    int64_t tasks_in_line_;
    std::vector<RowStatistics> rows_;
    std::vector<Task> tasks_;
    GroupLimits tile_channels_;
    GroupLimits tile_limits_;
    GroupLimits line_limits_;
    GroupLimits line_channels_;
    bool whole_rows_fail_ = false;  // then a channel that fails with them is no place of its own
    NoiseFindings found_;
};

}  // namespace

NoiseFindings test_noise(const Expectation& expectation, std::span<const double> actual) {
    return NoiseTests(expectation, actual).run();
}

}  // namespace rankcheck
