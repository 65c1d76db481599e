#include "check/assessment.h"

#include <fmt/core.h>

#include <cmath>

namespace rankcheck {

std::string figures_and_verdict(const Assessment& row) {
    if (!row.has_figures()) {
        return fmt::format("{0:>9} {0:>9} {0:>11} {0:>7} {0:>5}  {1}", "-", row.measured ? "skipped" : "FAIL");
    }
    const Verdict& verdict = row.verdict;
    const double ratio = row.rule_ratio.value_or(verdict.ratios.largest());
    return fmt::format("{:>9.2e} {:>9.2e} {:>11.8f} {:>7} {:>5}  {}", std::abs(verdict.metrics.mae),
                       std::abs(verdict.metrics.mse),
                       std::isnan(verdict.metrics.cos_sim) ? NAN : verdict.metrics.cos_sim,
                       ratio < 100 ? fmt::format("{:.2f}", ratio) : ">100", verdict.table_pass ? "pass" : "fail",
                       verdict.status == Status::Pass   ? "pass"
                       : verdict.status == Status::Fail ? "FAIL"
                                                        : "UNCHECKED");
}

Names explanation(const Assessment& row, const std::string& subject) {
    Names lines;
    for (const std::string& reason : row.verdict.reasons) lines.push_back(fmt::format("{}: {}", subject, reason));
    if (!row.diagnosis.text.empty()) lines.push_back("  looks like: " + row.diagnosis.text);
    // A stored result keeps no sign for a NaN, so none is shown.
    const auto digits = [](double value) { return std::isnan(value) ? "nan" : fmt::format("{:.9g}", value); };
    for (const Offender& each : row.worst) {
        lines.push_back(fmt::format(
            "  at {}: actual {}, golden {}{}", to_string(each.coordinates), digits(each.actual), digits(each.golden),
            std::isnan(each.allowed) ? "" : fmt::format(", allowed error {:.3g}", each.allowed)));
    }
    if (!row.hint.empty()) lines.push_back("  hint: " + row.hint);
    return lines;
}

}  // namespace rankcheck
