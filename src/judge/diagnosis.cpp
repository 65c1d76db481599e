#include "judge/diagnosis.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "judge/bound_gate.h"
#include "judge/place.h"

namespace rankcheck {
namespace {

class ErrorPattern {
  public:
    ErrorPattern(const Expectation& expectation, std::span<const double> actual)
        : expectation_(expectation),
          spread_out_(expectation.row_of.empty() ? std::vector<double>() : expectation.reference_beside(actual)),
          golden_(expectation.row_of.empty() ? expectation.reference() : spread_out_),
          actual_(actual),
          wrong_(wrong_elements(expectation, actual)) {}

    std::string unwritten_tail() const {
        if (wrong_.size() < 2) return "";
        const bool nan = std::isnan(actual_.back());
        int64_t first = std::ssize(actual_);
        while (first > 0 && (nan ? std::isnan(actual_[first - 1]) : actual_[first - 1] == 0)) --first;
        if (first > wrong_.front()) return "";
        const char* fill = nan ? "NaN" : "zero";
        if (first == 0) return fmt::format("all {}, as if nothing was written", fill);
        return fmt::format("an unwritten tail: the last {} elements are {}", std::ssize(actual_) - first, fill);
    }

    std::string flipped_bit() const {
        if (wrong_.size() != 1 || std::isnan(actual_[wrong_[0]])) return "";
        const DType dtype = expectation_.dtype;
        // An element that barely fails is more likely the worst of many errors.
        if (!expectation_.noise.empty() && element_ratio(expectation_, wrong_[0], actual_[wrong_[0]]) < 2) return "";
        const uint64_t code = encode(dtype, actual_[wrong_[0]]);
        // Any error of a few steps looks like a flipped low bit, so only higher bits are reported.
        for (int bit = info(dtype).bits - 1; bit >= (expectation_.bit_exact ? 0 : 2); --bit) {
            if (element_ratio(expectation_, wrong_[0], decode(dtype, code ^ uint64_t{1} << bit)) > 1) continue;
            return fmt::format("a single flipped bit: bit {} of one element{}", bit,
                               bit == info(dtype).bits - 1 ? ", its sign" : "");
        }
        return "";
    }

    std::string not_finite() const {
        const auto count = [this](auto is) {
            return std::count_if(wrong_.begin(), wrong_.end(), [&](int64_t i) { return is(actual_[i]); });
        };
        const auto nans = count([](double a) { return std::isnan(a); });
        const auto infinities = count([](double a) { return std::isinf(a); });
        if (nans + infinities == 0) return "";
        const char* kind = infinities == 0 ? "NaN" : nans == 0 ? "infinity" : "NaN or infinity";
        return fmt::format("{} in {} element{}", kind, nans + infinities, nans + infinities == 1 ? "" : "s");
    }

    std::string missed_infinities() const {
        const auto infinite = [this](int64_t i) { return std::isinf(golden_[i]); };
        if (wrong_.empty() || !std::all_of(wrong_.begin(), wrong_.end(), infinite)) return "";
        return fmt::format("{} in place of {}", actual_[wrong_[0]], golden_[wrong_[0]]);
    }

    std::string zeros() const {
        const bool all = std::all_of(wrong_.begin(), wrong_.end(), [this](int64_t i) { return actual_[i] == 0; });
        return all && wrong_.size() > 1 ? "zeros in place of values" : "";
    }

    // Ranks may hold much the same data, so one contribution must fit far better than any other.
    Diagnosis wrong_contribution(const Contributions& contributions) const {
        if (!contributions.of || contributions.ranks < 2 || wrong_.size() < 16) return {};
        Diagnosis best;
        double least_left = HUGE_VAL;
        double next_left = HUGE_VAL;
        for (int rank = 0; rank < contributions.ranks; ++rank) {
            const std::vector<double> addend = contributions.of(rank);
            if (addend.empty()) return {};
            for (const double times : {-1.0, 1.0}) {
                const double left = left_after(wrong_, [&](int64_t i) { return times * addend[i]; });
                next_left = std::min(next_left, std::max(left, least_left));
                if (!(left < least_left)) continue;
                least_left = left;
                best.rank = contributions.first_rank + rank;
                best.text = fmt::format("rank {}'s share is {}", best.rank, times < 0 ? "missing" : "doubled");
            }
        }
        return least_left < 0.25 && next_left > 5 * least_left ? best : Diagnosis{};
    }

    // Rounding to nearest lands beyond the golden half of the time, and truncation almost never.
    std::string truncation() const {
        int64_t short_of = 0;
        int64_t others = 0;
        for (size_t i = 0; i < actual_.size(); ++i) {
            const int64_t at = expectation_.golden_index(static_cast<int64_t>(i));
            if (at < 0 || matches_infinity(i)) continue;
            const double step = 2 * half_step(expectation_.dtype, actual_[i], golden_[i]);
            const double gap = std::abs(golden_[i]) - std::abs(actual_[i]);
            if (std::abs(actual_[i] - golden_[i]) > step + expectation_.bound[at]) return "";
            if (gap != 0) ++(gap > 0 ? short_of : others);
        }
        return short_of > 32 && short_of > 2 * others && mean_shortfall() < 0.7
                   ? "truncation: the output is rounded toward zero"
                   : "";
    }

    std::string wrong_gain() const {
        std::vector<int64_t> all(actual_.size());
        std::iota(all.begin(), all.end(), 0);
        std::erase_if(all, [this](int64_t i) { return expectation_.golden_index(i) < 0 || matches_infinity(i); });
        double cross = 0;
        double squares = 0;
        for (const int64_t i : all) {
            cross += actual_[i] * golden_[i];
            squares += golden_[i] * golden_[i];
        }
        const double gain = cross / squares;
        if (all.size() < 8 || !(left_after(all, [&](int64_t i) { return (gain - 1) * golden_[i]; }) < 0.25)) return "";
        if (expectation_.logarithmic && std::abs(gain / std::numbers::log2e - 1) < 1e-3) {
            return "a logarithm in base 2, where the golden's is natural";
        }
        return fmt::format("a wrong gain: the output is {:.5g} times the golden", gain);
    }

    // Whether the output is right once it is read as if two neighbouring axes had changed places.
    std::string swapped_axes() const {
        constexpr size_t kElementsTried = 256;
        const Shape& shape = expectation_.shape;
        for (size_t axis = 0; 4 * wrong_.size() > actual_.size() && axis + 1 < expectation_.axes.size(); ++axis) {
            const int64_t inner = elements({shape.begin() + static_cast<ptrdiff_t>(axis) + 2, shape.end()});
            const int64_t plane = shape[axis] * shape[axis + 1] * inner;
            bool fits = true;
            for (size_t i = 0; fits && i < wrong_.size(); i += wrong_.size() / kElementsTried + 1) {
                const Shape at = coordinates(shape, wrong_[i]);
                const int64_t moved =
                    wrong_[i] / plane * plane + (at[axis + 1] * shape[axis] + at[axis]) * inner + wrong_[i] % inner;
                fits = element_ratio(expectation_, wrong_[i], actual_[moved]) <= 1;
            }
            if (fits && wrong_.size() >= 8) {
                return fmt::format("the right values with the axes {} and {} swapped", expectation_.axes[axis],
                                   expectation_.axes[axis + 1]);
            }
        }
        return "";
    }

    std::string place() const { return describe_place(expectation_, actual_, wrong_); }

  private:
    bool matches_infinity(size_t i) const { return std::isinf(golden_[i]) && actual_[i] == golden_[i]; }

    // The fraction of the squared error that remains once `explained` is taken out.
    template <class Explained>
    double left_after(const std::vector<int64_t>& indices, const Explained& explained) const {
        double before = 0;
        double after = 0;
        for (const int64_t i : indices) {
            const double error = actual_[i] - golden_[i];
            before += error * error;
            after += (error - explained(i)) * (error - explained(i));
        }
        return after / before;
    }

    // The mean shortfall in steps, which truncation puts at one half.
    double mean_shortfall() const {
        double sum = 0;
        for (size_t i = 0; i < actual_.size(); ++i) {
            if (matches_infinity(i)) continue;
            const double steps = (std::abs(golden_[i]) - std::abs(actual_[i])) /
                                 (2 * half_step(expectation_.dtype, actual_[i], golden_[i]));
            sum += std::clamp(steps, -2.0, 2.0);
        }
        return sum / static_cast<double>(actual_.size());
    }

    const Expectation& expectation_;
    std::vector<double> spread_out_;
    const std::vector<double>& golden_;
    std::span<const double> actual_;
    std::vector<int64_t> wrong_;
};

}  // namespace

std::vector<Offender> worst_elements(const Expectation& expectation, std::span<const double> actual, size_t count) {
    struct Ranked {
        double ratio;
        double error;
        int64_t index;
    };
    const auto worse = [](const Ranked& a, const Ranked& b) {
        return a.ratio != b.ratio ? a.ratio > b.ratio : a.error > b.error;
    };
    std::vector<Ranked> worst;
    for (int64_t i = 0; i < std::ssize(actual); ++i) {
        const int64_t at = expectation.golden_index(i);
        if (at >= 0 && std::isinf(actual[i]) && actual[i] == expectation.reference()[at]) continue;
        const double error = std::abs(actual[i] - (at < 0 ? actual[i] : expectation.reference()[at]));
        const Ranked each{element_ratio(expectation, i, actual[i]), std::isnan(error) ? HUGE_VAL : error, i};
        if ((each.ratio == 0 && each.error == 0) || (worst.size() == count && !worse(each, worst.back()))) continue;
        worst.insert(std::upper_bound(worst.begin(), worst.end(), each, worse), each);
        if (worst.size() > count) worst.pop_back();
    }
    if (!worst.empty() && worst[0].ratio > 1) std::erase_if(worst, [](const Ranked& each) { return each.ratio <= 1; });
    std::vector<Offender> result;
    for (const Ranked& each : worst) {
        const int64_t at = expectation.golden_index(each.index);
        const double golden = at < 0 ? NAN : expectation.reference()[at];
        const double rounding =
            expectation.bit_exact || !std::isfinite(golden) ? 0 : half_step(expectation.dtype, golden, golden);
        Shape place = coordinates(expectation.shape, each.index);
        for (size_t axis = 0; axis < expectation.origin.size(); ++axis) place[axis] += expectation.origin[axis];
        result.push_back(
            {place, actual[each.index], golden, at < 0 ? NAN : allowed_residual(expectation, at) + rounding});
    }
    return result;
}

void Diagnosis::name_as(const std::string& kind) {
    text = place.empty() ? kind : fmt::format("{} only in {}", kind.empty() ? "wrong" : kind + ",", place);
}

Diagnosis describe_error(const Expectation& expectation, std::span<const double> actual,
                         const Contributions& contributions) {
    const ErrorPattern pattern(expectation, actual);
    Diagnosis result{pattern.unwritten_tail()};
    std::string& kind = result.text;
    if (kind.empty()) kind = pattern.swapped_axes();
    if (!kind.empty()) return result;
    kind = pattern.missed_infinities();
    if (kind.empty()) kind = pattern.flipped_bit();
    if (kind.empty()) kind = pattern.not_finite();
    result.has_nan = kind.starts_with("NaN");
    if (kind.empty()) result = pattern.wrong_contribution(contributions);
    if (kind.empty()) kind = pattern.zeros();
    result.may_be_logic = kind.empty();
    const std::string truncation = kind.empty() ? pattern.truncation() : "";
    if (kind.empty() && truncation.empty()) kind = pattern.wrong_gain();
    result.may_be_rounding = kind.empty();
    if (kind.empty()) kind = truncation;
    result.truncated = !truncation.empty();
    result.place = pattern.place();
    result.name_as(kind);
    return result;
}

}  // namespace rankcheck
