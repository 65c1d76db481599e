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

// A few rows from a wrong one on rule out most rivals, and the rest are tried on the whole.
std::string rival_that_fits(const std::string& name, const JudgedOutput& output, int64_t first_row, int64_t wrong_row) {
    constexpr int64_t kValuesTriedFirst = 4096;
    const Plan& plan = output.plan;
    const int64_t rows = output.golden.shape[0];
    const int64_t width = std::ssize(output.actual) / rows;
    const double inputs = static_cast<double>(elements(output.inputs.specs(0).front().shape)) * plan.ranks();
    if (Work{.golden_values = inputs}.golden_cost() >= kMostFlopsToRepeat) return "";
    for (const Rival& rival : plan.op().rivals(output.inputs, output.rank, plan.arithmetic())) {
        const auto fits = [&](Range some) {
            const Expectation golden =
                plan.as_declared(rival.goldens->expect({first_row + some.begin, first_row + some.end})).at(name);
            const LimitRatios ratios =
                limit_ratios(golden, output.actual.subspan(some.begin * width, some.size() * width));
            return ratios.largest() <= 1 && !ratios.unbounded;
        };
        if (fits({wrong_row, std::min(rows, wrong_row + ceil_div(kValuesTriedFirst, width))}) && fits({0, rows})) {
            return rival.keys;
        }
    }
    return "";
}

// Names the rank whose share is wrong, or the quantizer under which the output is right. Returns whether it was that.
bool find_source(Assessment& row, const JudgedOutput& output, RowGoldens& goldens, int64_t first_row) {
    const int ranks = output.plan.ranks();
    const int first_rank = row.rank - output.rank;
    const Range rows{first_row, first_row + output.golden.shape[0]};
    if (Work{.golden_values = static_cast<double>(output.actual.size()) * ranks}.golden_cost() < kMostFlopsToRepeat) {
        row.diagnosis = describe_error(output.golden, output.actual,
                                       {first_rank, ranks, [&](int each) { return goldens.contribution(rows, each); }});
    }
    const std::vector<int64_t> wrong = wrong_elements(output.golden, output.actual);
    if (row.diagnosis.rank >= 0 || wrong.empty()) return false;
    const int64_t width = std::ssize(output.actual) / rows.size();
    const Range wrong_rows{first_row + wrong.front() / width, first_row + wrong.back() / width + 1};
    if (const std::string keys =
            row.diagnosis.may_be_logic ? rival_that_fits(row.output, output, first_row, wrong.front() / width) : "";
        !keys.empty()) {
        row.diagnosis = {fmt::format("the right output of another quantizer: {}", keys)};
        return true;
    }
    if (const int source = goldens.source_of(wrong_rows); source >= 0 && ranks > 1) {
        row.diagnosis.rank = first_rank + source;
        row.diagnosis.text +=
            fmt::format("{}all in the rows of rank {}", row.diagnosis.text.empty() ? "" : ", ", row.diagnosis.rank);
    }
    return false;
}

}  // namespace

void find_causes(Assessment& row, const JudgedOutput& output, bool with_hints) {
    const Plan& plan = output.plan;
    const double parts = plan.op().splits_golden() ? plan.ranks() : 1;
    const bool affordable = !output.block && parts * plan.op().work(output.rank).golden_cost() < kMostFlopsToRepeat;
    if (plan.op().has_row_goldens()) {
        const auto own = output.block ? nullptr : plan.op().row_goldens(output.inputs, output.rank, plan.arithmetic());
        if (find_source(row, output, own ? *own : *output.block->goldens, own ? 0 : output.block->rows.begin)) return;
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
    if (!row.diagnosis.may_be_rounding || output.plan.op().work(output.rank).golden_cost() >= kMostFlopsToRepeat) {
        return;
    }
    give_hints(row, "the gradients", gradient_roundings(output, row.output, all, row.diagnosis));
}

}  // namespace rankcheck
