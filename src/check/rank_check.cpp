#include "check/rank_check.h"

#include "check/causes.h"
#include "check/replay.h"
#include "core/digest.h"

namespace rankcheck {

namespace {

constexpr size_t kWorstShown = 3;

const std::vector<double>& values_of(const OutputValues& outputs, const OutputSpec& output) {
    const auto found = outputs.find(output.name);
    if (found == outputs.end()) bad_input("the output '{}' is missing", output.name);
    if (std::ssize(found->second) != elements(output.shape)) {
        bad_input("the output '{}' has {}, but its shape is {}", output.name, plural(found->second.size(), "element"),
                  to_string(output.shape));
    }
    return found->second;
}

const Expectation& golden_for(const Expectations& golden, const OutputSpec& output) {
    const auto found = golden.find(output.name);
    if (found == golden.end() || found->second.shape != output.shape || found->second.dtype != output.dtype) {
        bad_input("the golden does not fit the output '{}', which is {} of {}", output.name, to_string(output.shape),
                  name_of(output.dtype));
    }
    return found->second;
}

// A row that is wrong by its golden keeps that finding, which says more.
void require_bits_of_first(Assessment& row, const OutputSpec& output, const Names& axes,
                           const std::vector<double>& first, std::span<const double> actual) {
    if (row.verdict.status == Status::Fail) return;
    const Assessment same = check_same_bits(output, axes, first, actual);
    if (same.verdict.status != Status::Fail) return;
    fail_for(row, {fmt::format("it is not batch invariant: {} of {} elements have other bits alone than in the batch, "
                               "whose own are shown as golden",
                               same.verdict.first_wrong.count, actual.size())});
    row.worst = same.worst;
    row.map = same.map;
    row.diagnosis = {.place = same.diagnosis.place};
    row.diagnosis.name_as("a right answer whose rounding depends on the batch");
}

// Limits that are tighter than the stored ones, and hold for this output.
struct Tighter {
    Expectations golden;  // empty if there are none, and the remark says so
    std::string remark;
    bool binding = true;  // otherwise they can only turn `unchecked` into a pass
};

std::optional<Tighter> replayed_golden(const JudgedOutput& output, const Rules& rules) {
    const golden::Arithmetic& arithmetic = output.plan.arithmetic();
    if (!arithmetic.rounds_scores() || rules.gate == Gate::Table || rules.tolerance) return std::nullopt;
    const SampledOutput rows = sample_evenly(output);
    if (std::optional<ReplayedGolden> replayed = replay_declaration(output, rows)) {
        return Tighter{std::move(replayed->golden), "the golden replays the declared rounding, as " + replayed->way};
    }
    if (judge(output.golden, output.actual, {}).status != Status::Unchecked) {
        if (!rows.sample ||
            limit_ratios(rows.sample->expect(without_rounded_scores(arithmetic), false), rows.actual).largest() <= 1) {
            return std::nullopt;
        }
        return Tighter{{}, "no known way of making the declared rounding fits, so only its wide limits were applied"};
    }
    return Tighter{output.plan.expect(output.inputs, output.rank, without_rounded_scores(arithmetic)),
                   "the output is right without the declared rounding of its scores", false};
}

// The figures and the table stay those against the exact answer.
void tighten(Assessment& row, const Tighter& tighter, std::span<const double> actual, const Criteria& criteria,
             bool explain) {
    if (tighter.golden.empty()) return row.remarks.push_back(tighter.remark);
    Assessment again = assess(tighter.golden.at(row.output), actual, {}, explain);
    // A further output may come from scores that were not rounded.
    const bool binding = tighter.binding && row.output == kMainOutput;
    if (!binding && (row.verdict.status != Status::Unchecked || again.verdict.status != Status::Pass)) return;
    if (criteria.gate == Gate::Both && !row.verdict.table_pass) {
        fail_for(again, {criteria.table.objection(row.verdict.metrics)});
    }
    again.verdict.metrics = row.verdict.metrics;
    again.verdict.table_pass = row.verdict.table_pass;
    again.output = row.output;
    again.remarks = {tighter.remark};
    row = std::move(again);
}

}  // namespace

Assessment assess(const Expectation& expectation, std::span<const double> actual, const Criteria& criteria,
                  bool explain) {
    Assessment row{.verdict = judge(expectation, actual, criteria), .digest = digest(std::as_bytes(actual))};
    if (row.verdict.status != Status::Fail || !explain) return row;
    row.worst = worst_elements(expectation, actual, kWorstShown);
    row.map = map_errors(expectation, actual);
    if (row.verdict.ratios.largest() > 1) row.diagnosis = describe_error(expectation, actual);
    return row;
}

void hold_to_first(Assessment& row, const Assessment& first, const Expectation& implied, std::span<const double> actual,
                   const Criteria& criteria, bool explain) {
    if (criteria.gate == Gate::Table || row.verdict.status == Status::Fail) return;
    Assessment again = assess(implied, actual, {}, explain);
    const bool settles = row.verdict.status == Status::Unchecked && first.verdict.status == Status::Pass;
    if (again.verdict.status != Status::Fail && !(settles && again.verdict.status == Status::Pass)) return;
    for (std::string& reason : again.verdict.reasons) {
        reason = fmt::format("against what follows from the rank's own {}, {}", first.output, reason);
    }
    again.verdict.metrics = row.verdict.metrics;
    again.verdict.sums = row.verdict.sums;
    again.verdict.table_pass = row.verdict.table_pass;
    again.output = row.output;
    row = std::move(again);
}

void note_if_a_share_may_be_lost(Assessment& row, const JudgedOutput& output, const Criteria& criteria) {
    constexpr int kFewRanks = 16;  // whose roundings are far below a share
    const Plan& plan = output.plan;
    if (row.verdict.status != Status::Pass || plan.ranks() <= kFewRanks || !plan.op().has_row_goldens() ||
        output.golden.noise.empty()) {
        return;
    }
    const auto own = output.block ? nullptr : plan.op().row_goldens(output.inputs, output.rank, plan.arithmetic());
    std::vector<double> trial = own ? own->contribution({0, output.golden.shape[0]}, plan.ranks() - 1)
                                    : output.block->goldens->contribution(output.block->rows, plan.ranks() - 1);
    for (size_t i = 0; i < trial.size(); ++i) trial[i] = round_to(output.golden.dtype, output.actual[i] - trial[i]);
    if (trial.empty() || judge(output.golden, trial, criteria).status == Status::Fail) return;
    row.remarks.push_back(fmt::format(
        "16-bit sums over {} ranks may round so much that one rank's share could be lost unseen; set ranks to run "
        "the case on smaller groups too",
        plan.ranks()));
}

void add_copy(Assessment& row, const Assessment& copy) {
    Names reasons;
    for (const std::string& reason : copy.verdict.reasons) reasons.push_back("on the return trip, " + reason);
    fail_for(row, reasons);
    row.verdict.ratios.bound = std::max(row.verdict.ratios.bound, copy.verdict.ratios.bound);
    if (!row.worst.empty() || reasons.empty()) return;
    row.worst = copy.worst;
    row.map = copy.map;
    row.verdict.first_wrong = copy.verdict.first_wrong;
    row.diagnosis = copy.diagnosis;
}

std::vector<Assessment> check_rank(const Plan& plan, const Inputs& inputs, int job_rank, const Expectations& golden,
                                   const OutputValues& outputs, const Rules& rules) {
    const std::vector<OutputSpec> specs = plan.outputs(job_rank);
    const JudgedOutput first{plan, inputs, job_rank % plan.ranks(), golden_for(golden, specs[0]),
                             values_of(outputs, specs[0])};
    const std::optional<Tighter> tighter = replayed_golden(first, rules);
    bool outside_stored_limits = false;
    std::vector<Assessment> rows;
    for (const OutputSpec& output : specs) {
        if (!output.has_golden()) continue;
        const Expectation& expectation = golden_for(golden, output);
        const std::vector<double>& actual = values_of(outputs, output);
        const Criteria criteria{rules.gate, rules.table.limit(plan.type().name, output.dtype, plan.format())};
        Assessment& row = rows.emplace_back(assess(expectation, actual, criteria, rules.explain));
        row.output = output.name;
        if (rows.size() == 1) outside_stored_limits = row.verdict.ratios.largest() > 1;
        if (tighter) tighten(row, *tighter, actual, criteria, rules.explain);
        if (output.of_excerpts && rows[0].verdict.status != Status::Fail) {
            require_bits_of_first(row, output, expectation.axes, values_of(outputs, specs[0]), actual);
        }
        if (rows.size() == 1 && rules.explain) note_if_a_share_may_be_lost(row, first, criteria);
        if (rows.size() > 1 && output.name == kMainOutput && rows[0].verdict.status != Status::Fail) {
            if (const auto implied = plan.op().implied_by_first(inputs, first.actual)) {
                hold_to_first(row, rows[0], *implied, actual, criteria, rules.explain);
            }
        }
        row.rank = job_rank;
        row.dtype = name_of(output.dtype);
        if (!rules.tolerance) continue;
        Closeness closeness(output.shape, output.dtype, *rules.tolerance);
        closeness.add(actual, expectation.reference_beside(actual));
        judge_by_tolerance(row, closeness, *rules.tolerance, std::ssize(actual));
    }
    const bool seeks_causes = rules.explain && rules.find_causes && !rules.tolerance;
    if (seeks_causes && plan.op().has_gradients()) {
        const auto row =
            std::ranges::find_if(rows, [](const Assessment& each) { return each.verdict.ratios.largest() > 1; });
        if (rules.hints && row != rows.end()) {
            find_gradient_hints(*row, {plan, inputs, first.rank, golden.at(row->output), outputs.at(row->output)},
                                outputs);
        }
    } else if (seeks_causes && rows[0].verdict.status == Status::Fail && outside_stored_limits) {
        find_causes(rows[0], first, rules.hints && (!tighter || tighter->golden.empty()));
    }

    for (const OutputSpec& output : specs) {
        if (output.has_golden() || !outputs.contains(output.name)) continue;
        const std::vector<float> input = inputs.whole(output.copy_of, job_rank % plan.ranks());
        add_copy(rows.front(),
                 check_same_bits(output, output.axes, {input.begin(), input.end()}, values_of(outputs, output)));
    }
    return rows;
}

Expectation same_bits_as(std::vector<double> wanted, const OutputSpec& output, const Names& axes) {
    const size_t count = wanted.size();
    return {.dtype = output.dtype,
            .shape = output.shape,
            .axes = axes,
            .bit_exact = true,
            .exact = std::move(wanted),
            .bound = std::vector<double>(count)};
}

Assessment check_same_bits(const OutputSpec& output, const Names& axes, std::vector<double> wanted,
                           std::span<const double> actual) {
    return assess(same_bits_as(std::move(wanted), output, axes), actual, {}, true);
}

void fail_for(Assessment& row, const Names& reasons) {
    if (reasons.empty()) return;
    row.verdict.status = Status::Fail;
    row.verdict.reasons.insert(row.verdict.reasons.end(), reasons.begin(), reasons.end());
}

void judge_by_tolerance(Assessment& row, const Closeness& closeness, const Tolerance& tolerance, int64_t count) {
    Verdict& verdict = row.verdict;
    verdict.status = closeness.outside() > 0 ? Status::Fail : Status::Pass;
    verdict.reasons = closeness.not_finite();
    if (closeness.outside() > 0) {
        verdict.reasons.insert(verdict.reasons.begin(),
                               fmt::format("{} of {} elements {} outside {}", closeness.outside(), count,
                                           closeness.outside() == 1 ? "is" : "are", tolerance.text()));
    } else if (count > 0 && closeness.matching_infinities() == count) {
        verdict.status = Status::Unchecked;
        verdict.reasons.emplace_back("every element is infinite, so no value could be checked");
    }
    row.worst = closeness.worst();
    row.rule_ratio = closeness.largest_ratio();
    row.least = closeness.least();
}

}  // namespace rankcheck
