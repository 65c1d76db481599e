#include "check/causes.h"

#include <fmt/format.h>

#include "check/hints.h"

namespace rankcheck {
namespace {

// A large case goes without the causes that take whole goldens or contributions.
constexpr double kMostFlopsToRepeat = 2e10;

void give_hints(Assessment& row, std::string_view what_passes, const Names& hints) {
    if (hints.empty()) return;
    row.hint = fmt::format(
        "{} would pass with {} in [case.arithmetic], and the errors have that rounding's size and pattern; declare "
        "only what the kernel does on purpose",
        what_passes, fmt::join(hints, " or "));
}

}  // namespace

void find_causes(Assessment& row, const JudgedOutput& output, bool with_hints) {
    const Plan& plan = output.plan;
    const double parts = plan.op().splits_golden() ? plan.ranks() : 1;
    const bool affordable = parts * plan.op().work(output.rank).golden_cost() < kMostFlopsToRepeat;
    if (affordable && plan.type().same_on_all_ranks) {
        const Contributions contributions{row.rank - output.rank, plan.ranks(),
                                          [&](int each) { return plan.op().contribution(output.inputs, each); }};
        row.diagnosis = describe_error(output.golden, output.actual, contributions);
    }
    if (const std::string_view cause = plan.op().cause_of_nan(); row.diagnosis.has_nan && !cause.empty()) {
        row.diagnosis.text += fmt::format(", {}", cause);
    }
    if (!row.diagnosis.may_be_rounding && !row.diagnosis.may_be_logic) return;
    const SampledOutput worst = sample_worst(output);
    Names hints;
    if (worst.sample) {
        const RowSample::Mistake mistake =
            worst.sample->likeliest_mistake(worst.sample->expect(plan.arithmetic(), false), worst.actual);
        // A replay is proof, where a mistake is a fit.
        if (with_hints && mistake.explained < 0.99) hints = replayed_roundings(output, worst);
        if (hints.empty() && mistake.fits && !row.diagnosis.truncated) return row.diagnosis.name_as(mistake.text);
        if (with_hints && hints.empty() && (!mistake.likely || row.diagnosis.truncated)) {
            hints = sampled_roundings(output, worst, row.diagnosis);
        }
    } else if (with_hints && affordable && row.diagnosis.may_be_rounding && output.golden.noise.empty()) {
        hints = bounded_roundings(output, row.diagnosis);
    }
    give_hints(row, worst.sample ? "the rows that were tried" : "it", hints);
}

void find_gradient_hints(Assessment& row, const JudgedOutput& output, const OutputValues& all) {
    if (!row.diagnosis.may_be_rounding || output.plan.op().work(output.rank).golden_cost() >= kMostFlopsToRepeat)
        return;
    give_hints(row, "the gradients", gradient_roundings(output, row.output, all, row.diagnosis));
}

}  // namespace rankcheck
