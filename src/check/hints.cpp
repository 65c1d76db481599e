#include "check/hints.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "check/replay.h"
#include "judge/bound_gate.h"
#include "judge/noise_tests.h"

namespace rankcheck {
namespace {

using Sign = Declaration::Sign;

std::vector<Declaration> declarations_for(const Plan& plan) {
    return further_declarations(plan.arithmetic_keys(), plan.dtype(), plan.arithmetic());
}

bool is_within(const Expectation& golden, std::span<const double> actual) {
    const LimitRatios ratios = limit_ratios(golden, actual);
    return ratios.largest() <= 1 && !ratios.unbounded;
}

// The errors of some rows, beside what a declaration adds to their limits.
class NoiseMarks {
  public:
    NoiseMarks(const Expectation& base, const Expectation& wide, std::span<const double> actual) {
        const std::vector<float> spreads = test_noise(base, actual).row_spreads;
        const int64_t width = base.row_length;
        std::vector<double> added(width);
        std::vector<double> errors(width);
        for (int64_t row = 0; row < std::ssize(spreads); ++row) {
            double usual = 0;
            for (int64_t c = 0, i = row * width; c < width; ++c, ++i) {
                added[c] = std::pow(wide.noise[i] + wide.drift[i] - base.drift[i], 2) - std::pow(base.noise[i], 2);
                errors[c] = std::pow(actual[i] - base.exact[i], 2);
                usual += std::pow(base.noise[i] + base.drift[i], 2);
            }
            add_row(added, errors, usual, spreads[row]);
        }
    }

    // The limits are upper estimates, so true errors are some times smaller. They are in most rows that can show
    // them, and larger in the channels in which they should be.
    bool fit() const {
        const bool everywhere = telling_rows_ > 0 && 2 * marked_rows_ >= telling_rows_;
        const double expected = added_[1] / added_[0] * counts_[0] / counts_[1];
        const double found = errors_[1] / errors_[0] * counts_[0] / counts_[1];
        return everywhere && !(expected > 3 && found < std::sqrt(expected) * 0.8);
    }

  private:
    void add_row(const std::vector<double>& added, const std::vector<double>& errors, double usual, double spread) {
        const double all_added = std::accumulate(added.begin(), added.end(), 0.0);
        const double all_errors = std::accumulate(errors.begin(), errors.end(), 0.0);
        if (!(all_added > usual && all_errors > 0)) return;
        ++telling_rows_;
        marked_rows_ += spread > 0.3 && all_errors > all_added / 400 ? 1 : 0;
        for (size_t c = 0; c < added.size(); ++c) {
            const size_t half = added[c] * static_cast<double>(added.size()) > all_added ? 1 : 0;
            added_[half] += added[c] / all_added;
            errors_[half] += errors[c] / all_errors;
            ++counts_[half];
        }
    }

    int telling_rows_ = 0;
    int marked_rows_ = 0;
    std::array<double, 2> added_{};  // these three: of the channels below their row's mean, and of those above
    std::array<double, 2> errors_{};
    std::array<double, 2> counts_{};
};

// Whether the errors are in most stretches of the output, and not far inside the wider bound.
bool fills_bound(const JudgedOutput& output, const Expectation& wide) {
    constexpr int64_t kStretches = 32;
    const int64_t count = std::ssize(output.actual);
    int64_t marked = 0;
    for (int64_t part = 0; part < std::min(kStretches, count); ++part) {
        const Range stretch = even_part(count, std::min(kStretches, count), part);
        for (int64_t i = stretch.begin; i < stretch.end; ++i) {
            if (element_ratio(output.golden, i, output.actual[i]) <= 1) continue;
            ++marked;
            break;
        }
    }
    return 4 * marked >= 3 * std::min(kStretches, count) && limit_ratios(wide, output.actual).bound > 1.0 / 200;
}

// An output's elements that have a golden, in the golden's order.
std::vector<double> with_a_golden(const Expectation& golden, std::span<const double> actual) {
    std::vector<double> kept(golden.exact.size());
    for (const Stretch& each : golden.stretches(std::ssize(actual))) {
        if (each.golden >= 0) std::copy_n(&actual[each.at], each.length, &kept[each.golden]);
    }
    return kept;
}

Expectation without_row_map(Expectation golden) {
    golden.shape = golden.golden_shape();
    golden.row_of.clear();
    return golden;
}

// Declarations, with the narrowest first, since it would hide the least.
class ByWidth {
  public:
    void add(const Expectation& wide, const std::string& text) {
        texts_.emplace(
            std::reduce(wide.noise.begin(), wide.noise.end()) + std::reduce(wide.drift.begin(), wide.drift.end()),
            text);
    }

    Names texts() const {
        Names all;
        for (const auto& [width, text] : texts_) all.push_back(text);
        return all;
    }

  private:
    std::multimap<double, std::string> texts_;
};

}  // namespace

Names replayed_roundings(const JudgedOutput& output, const SampledOutput& worst) {
    Names hints;
    std::optional<SampledOutput> even;
    for (Declaration each : declarations_for(output.plan)) {
        if (each.sign != Sign::Replayed) continue;
        const std::optional<ReplayChoice> choice = recognise_replay(worst, each.arithmetic);
        if (!choice) continue;
        each.arithmetic.replay = choice->replay;
        if (!even) even = sample_evenly(output);
        if (is_within(worst.sample->expect(each.arithmetic, false), worst.actual) &&
            is_within(even->sample->expect(each.arithmetic, false), even->actual)) {
            hints.push_back(each.text);
        }
    }
    return hints;
}

Names sampled_roundings(const JudgedOutput& output, const SampledOutput& worst, const Diagnosis& diagnosis) {
    ByWidth hints;
    std::optional<SampledOutput> even;
    std::optional<Expectation> base;
    const bool worst_fail = !is_within(worst.sample->expect(output.plan.arithmetic(), false), worst.actual);
    for (const Declaration& each : declarations_for(output.plan)) {
        if (each.sign == Sign::Replayed || (each.sign == Sign::Truncation) != diagnosis.truncated) continue;
        if ((each.sign == Sign::Few && !worst_fail) ||
            !is_within(worst.sample->expect(each.arithmetic, false), worst.actual)) {
            continue;
        }
        if (!even) {
            even = sample_evenly(output);
            base = even->sample->expect(output.plan.arithmetic(), false);
        }
        const Expectation wide = even->sample->expect(each.arithmetic, false);
        if (is_within(wide, even->actual) &&
            (each.sign != Sign::Noise || NoiseMarks(*base, wide, even->actual).fit())) {
            hints.add(wide, each.text);
        }
    }
    return hints.texts();
}

Names bounded_roundings(const JudgedOutput& output, const Diagnosis& diagnosis) {
    Names hints;
    for (const Declaration& each : declarations_for(output.plan)) {
        if ((each.sign == Sign::Truncation) != diagnosis.truncated) continue;
        const Expectations golden = output.plan.expect(output.inputs, output.rank, each.arithmetic);
        const Expectation& wide = golden.at(output.plan.output_names().front());
        if (is_within(wide, output.actual) && (each.sign != Sign::Noise || fills_bound(output, wide))) {
            hints.push_back(each.text);
        }
    }
    return hints;
}

Names gradient_roundings(const JudgedOutput& output, const std::string& name, const OutputValues& all,
                         const Diagnosis& diagnosis) {
    const Expectation base = without_row_map(output.golden);
    const std::vector<double> actual = with_a_golden(output.golden, output.actual);
    ByWidth hints;
    for (const Declaration& each : declarations_for(output.plan)) {
        if ((each.sign == Sign::Truncation) != diagnosis.truncated) continue;
        const Expectations wide = output.plan.expect(output.inputs, output.rank, each.arithmetic);
        const auto passes = [&](const auto& gradient) { return is_within(wide.at(gradient.first), gradient.second); };
        if (std::ranges::all_of(all, passes) &&
            (each.sign != Sign::Noise || NoiseMarks(base, wide.at(name), actual).fit())) {
            hints.add(wide.at(name), each.text);
        }
    }
    return hints.texts();
}

}  // namespace rankcheck
