#include "judge/blindness.h"

#include <fmt/core.h>

#include <cmath>

#include "core/convert.h"
#include "judge/noise_tests.h"

namespace rankcheck {
namespace {

constexpr double kLogOfGain = 0.4054651081081644;  // ln 1.5

// In a shorter row, every element may be near zero by chance.
constexpr int64_t kLeastRowElements = 16;

constexpr const char* kAdviceForLimits =
    "the rounding that the case allows is as large as the answer, so shorten the sums (for attention, use fewer keys "
    "or data = \"peaked\"), use larger values or a wider type, or declare more exact arithmetic in [case.arithmetic]";
constexpr const char* kAdviceForTable =
    "its limits are too wide for this answer, so use --gate bound, or give a rel_mae limit with --thresholds";

// A wrong output that is made from the answer: gain * answer + shift.
struct Probe {
    const char* name;
    double gain;
    double shift;
};

constexpr Probe kZeros{"an output of zeros", 0, 0};
constexpr Probe kAmplified{"1.5 times the answer", 1.5, 0};
constexpr Probe kAmplifiedSum{"the logarithm of 1.5 times the right sum", 1, kLogOfGain};

// The output that a probe makes of one golden.
class ProbedOutput {
  public:
    ProbedOutput(const Expectation& expectation, const Probe& probe) : expectation_(expectation), probe_(probe) {}

    // Empty where the probe is no error, and where the answer is infinite: an infinity that must be met says nothing
    // about the limits of the finite elements.
    std::optional<double> wrong_value(int64_t index) const {
        const int64_t at = expectation_.golden_index(index);
        if (at < 0) return std::nullopt;
        const double golden = expectation_.reference()[at];
        const double error = (probe_.gain - 1) * golden + probe_.shift;
        if (error == 0 || (expectation_.logarithmic && std::abs(error) < kLogOfGain)) return std::nullopt;
        const double right = round_to(expectation_.dtype, golden);
        const double wrong = round_to(expectation_.dtype, probe_.gain * golden + probe_.shift);
        return std::isfinite(right) && wrong != right ? std::optional(wrong) : std::nullopt;
    }

    // How many elements in `range` are wrong, if every one of them is within its own limits, and else 0.
    int64_t errors_within_limits(Range range) const {
        int64_t errors = 0;
        for (int64_t index = range.begin; index < range.end; ++index) {
            const std::optional<double> value = wrong_value(index);
            if (value && element_ratio(expectation_, index, *value) > 1) return 0;
            errors += value ? 1 : 0;
        }
        return errors;
    }

    // Under the default gate, the first element or two usually settle it.
    bool is_wrong_but_passes(const Criteria& criteria) const {
        const int64_t count = elements(expectation_.shape);
        if (criteria.gate != Gate::Table && errors_within_limits({0, count}) == 0) return false;
        std::vector<double> values = expectation_.reference_beside(std::vector<double>(count));
        round_array(expectation_.dtype, values, values);
        bool wrong = false;
        for (int64_t index = 0; index < count; ++index) {
            const std::optional<double> value = wrong_value(index);
            values[index] = value.value_or(values[index]);
            wrong = wrong || value;
        }
        return wrong && (criteria.gate == Gate::Table || limit_ratios(expectation_, values).largest() <= 1) &&
               (criteria.gate == Gate::Bound || criteria.table.passes(measure(expectation_, values)));
    }

  private:
    const Expectation& expectation_;
    Probe probe_;
};

// Tight limits on some rows, such as those of a short sequence, must not vouch for the others.
std::optional<Blindness> find_blind_rows(const Expectation& expectation) {
    const int64_t count = elements(expectation.shape);
    const int64_t length =
        expectation.row_length > 1 || expectation.shape.empty() ? expectation.row_length : expectation.shape.back();
    if (length < kLeastRowElements) return std::nullopt;
    const ProbedOutput zeros(expectation, kZeros);
    std::vector<int64_t> starts;
    int64_t with_golden = 0;
    for (int64_t at = 0; at + length <= count; at += length) {
        if (expectation.row_width >= length && expectation.golden_index(at) < 0) continue;
        ++with_golden;
        if (zeros.errors_within_limits({at, at + length}) >= kLeastRowElements) starts.push_back(at);
    }
    if (!starts.empty() && !expectation.noise.empty() && length == expectation.row_length) {
        const NoiseFindings found = test_noise(expectation, std::vector<double>(count));
        std::erase_if(starts, [&](int64_t at) { return found.row_ratios[at / length] > 1; });
    }
    const int64_t rows = std::ssize(starts);
    if (rows == 0) return std::nullopt;
    return Blindness{rows * length,
                     fmt::format("zeros would be within the limits in {} of {}, the first at {}; {}", rows,
                                 plural(count / length, "row"), to_string(coordinates(expectation.shape, starts[0])),
                                 kAdviceForLimits),
                     expectation.may_cancel && 2 * rows <= with_golden};
}

}  // namespace

std::optional<Blindness> find_blindness(const Expectation& expectation, const Criteria& criteria) {
    std::vector probes = {kZeros, kAmplified};
    if (expectation.logarithmic) probes.push_back(kAmplifiedSum);
    const bool by_table = criteria.gate == Gate::Table;
    for (const Probe& probe : probes) {
        if (!ProbedOutput(expectation, probe).is_wrong_but_passes(criteria)) continue;
        return Blindness{elements(expectation.shape),
                         by_table ? fmt::format("{} would pass the table too; {}", probe.name, kAdviceForTable)
                                  : fmt::format("{} would pass too; {}", probe.name, kAdviceForLimits)};
    }
    return by_table ? std::nullopt : find_blind_rows(expectation);
}

}  // namespace rankcheck
