#include "judge/verdict.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "judge/blindness.h"
#include "judge/noise_tests.h"

namespace rankcheck {
namespace {

FirstWrong find_wrong(const Expectation& expectation, std::span<const double> actual) {
    const std::vector<int64_t> wrong = wrong_elements(expectation, actual);
    if (wrong.empty()) return {};
    const int64_t at = expectation.golden_index(wrong[0]);
    return {std::ssize(wrong), wrong[0], actual[wrong[0]], at < 0 ? NAN : expectation.reference()[at]};
}

Names failed_tests(const Expectation& expectation, std::span<const double> actual, const LimitRatios& ratios,
                   int64_t wrong) {
    Names reasons;
    if (ratios.largest() <= 1) return reasons;
    if (wrong > 0) {
        const char* how = expectation.bit_exact ? "not the bits that were sent"
                          : ratios.bound > 1    ? "further off than rounding allows"
                                                : "further off than rounding makes likely (peak test)";
        reasons.push_back(fmt::format("{} of {} elements {} {}", wrong, actual.size(), wrong == 1 ? "is" : "are", how));
        return reasons;
    }
    if (ratios.spread > 1) {
        reasons.push_back(
            fmt::format("the errors are too large as a whole (spread test, {:.3g}x its limit)", *ratios.spread));
    }
    if (ratios.bias > 1) {
        reasons.push_back(fmt::format("the errors lean one way (bias test, {:.3g}x its limit)", *ratios.bias));
    }
    if (reasons.empty()) {
        reasons.push_back(fmt::format("{} (local test, {:.3g}x its limit)", test_noise(expectation, actual).local_test,
                                      ratios.local.value_or(0)));
    }
    return reasons;
}

}  // namespace

const Names& status_names() {
    static const Names kNames = {"pass", "skipped", "unchecked", "fail"};
    return kNames;
}

const Names& gate_names() {
    static const Names kNames = {"bound", "table", "both"};
    return kNames;
}

Verdict judge(const Expectation& expectation, std::span<const double> actual, const Criteria& criteria) {
    Verdict verdict{.ratios = limit_ratios(expectation, actual), .sums = metric_sums(expectation, actual)};
    verdict.metrics = verdict.sums.metrics();
    verdict.table_pass = criteria.table.passes(verdict.metrics);
    bool passes = true;
    if (criteria.gate != Gate::Table) {
        passes = verdict.ratios.largest() <= 1;
        if (!passes) verdict.first_wrong = find_wrong(expectation, actual);
        verdict.reasons = failed_tests(expectation, actual, verdict.ratios, verdict.first_wrong.count);
    }
    if (criteria.gate != Gate::Bound && !verdict.table_pass) {
        passes = false;
        verdict.reasons.push_back(criteria.table.objection(verdict.metrics));
    }
    const bool unbounded = criteria.gate != Gate::Table && verdict.ratios.unbounded;
    const bool unchecked = unbounded || verdict.ratios.coverage == 0;
    if (unchecked) {
        verdict.reasons.push_back(
            verdict.ratios.unbounded
                ? fmt::format("{:.3g}% of the elements have no bound, since the sums could "
                              "overflow or lose them entirely; causes are huge "
                              "values or scores, an extreme key, large scores in a declared "
                              "narrow type, a narrow accumulator on long "
                              "sums, or a row hidden by a finite mask other than the type's lowest value",
                              100 * (1 - verdict.ratios.coverage))
            : expectation.has_no_rows() ? "every row is padding, so no value can be checked"
                                        : fmt::format("the whole answer overflows {}, so no value of it can be checked",
                                                      name_of(expectation.dtype)));
    }
    verdict.status = !passes ? Status::Fail : unchecked ? Status::Unchecked : Status::Pass;
    if (verdict.status != Status::Pass) return verdict;
    if (const std::optional<Blindness> blindness = find_blindness(expectation, criteria)) {
        if (!blindness->vouched) {
            verdict.status = Status::Unchecked;
            verdict.reasons.push_back(blindness->reason);
        }
        verdict.ratios.coverage = std::max(0.0, verdict.ratios.coverage - static_cast<double>(blindness->elements) /
                                                                              static_cast<double>(actual.size()));
    }
    return verdict;
}

}  // namespace rankcheck
