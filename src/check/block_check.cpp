#include "check/block_check.h"

#include "check/causes.h"

namespace rankcheck {
namespace {

void raise(LimitRatios& all, const LimitRatios& own) {
    all.bound = std::max(all.bound, own.bound);
    all.unbounded = all.unbounded || own.unbounded;
    for (const auto test : {&LimitRatios::peak, &LimitRatios::spread, &LimitRatios::bias, &LimitRatios::local}) {
        all.*test = std::max(all.*test, own.*test);
    }
}

}  // namespace

BlockCheck::BlockCheck(const Plan& plan, const Inputs& inputs, int job_rank, OutputSpec output, const Rules& rules,
                       RowGoldens* row_goldens)
    : plan_(plan),
      inputs_(inputs),
      job_rank_(job_rank),
      output_(std::move(output)),
      rules_(rules),
      row_goldens_(row_goldens),
      slabs_(output_.shape),
      criteria_(output_.has_golden()
                    ? Criteria{rules.gate, rules.table.limit(plan.type().name, output_.dtype, plan.format())}
                    : Criteria{}) {
    worst_.verdict.status = Status::Pass;
}

void BlockCheck::add(Range rows, Expectation& golden, std::span<const double> actual, const First* first) {
    golden.origin.assign(golden.shape.size(), 0);
    golden.origin[slabs_.axis()] = rows.begin;
    const bool explains = rules_.explain && worst_.verdict.status != Status::Fail;
    Assessment own = assess(golden, actual, criteria_, explains);
    if (auto implied = first != nullptr ? plan_.op().implied_by_first(inputs_, first->actual) : std::nullopt) {
        implied->origin = golden.origin;
        hold_to_first(own, first->verdict, *implied, actual, criteria_, explains);
    }
    const int64_t offset = slabs_.elements_of(rows).begin;
    const bool is_first_output = output_.name == plan_.outputs(job_rank_).front().name;
    const JudgedOutput judged{plan_,  inputs_, job_rank_ % plan_.ranks(),
                              golden, actual,  Block{rows, offset, row_goldens_}};
    if (is_first_output && rows.begin == 0) {
        note_if_a_share_may_be_lost(own, judged, criteria_);
        remarks_ = own.remarks;
    }
    Verdict& verdict = own.verdict;
    digest_.add(std::as_bytes(actual));
    sums_.merge(verdict.sums);
    raise(ratios_, verdict.ratios);
    covered_ += verdict.ratios.coverage * static_cast<double>(actual.size());
    wrong_ += verdict.first_wrong.count;
    // A sample may leave out a whole block, which must then only be finite.
    if (verdict.status == Status::Unchecked && golden.has_no_rows()) verdict.status = Status::Pass;
    blocks_as_bad_ += verdict.status == worst_.verdict.status ? 1 : 0;
    if (verdict.status <= worst_.verdict.status) return;

    own.rank = job_rank_;
    own.output = output_.name;
    if (explains && rules_.find_causes && is_first_output && verdict.ratios.largest() > 1) {
        find_causes(own, judged, rules_.hints);
    }
    verdict.first_wrong.index += offset;
    own.map = {};
    worst_ = std::move(own);
    worst_place_ = fmt::format("{}s {}-{}", slabs_.axis() < golden.axes.size() ? golden.axes[slabs_.axis()] : "row",
                               rows.begin, rows.end - 1);
    blocks_as_bad_ = 1;
}

void BlockCheck::add_copy(Range rows, std::span<const double> actual) {
    std::vector<float> input(actual.size());
    inputs_.read_many(output_.copy_of, job_rank_ % plan_.ranks(), slabs_.elements_of(rows).begin, input);
    Expectation same = same_bits_as({input.begin(), input.end()},
                                    {.shape = slabs_.shape_of(rows), .dtype = output_.dtype}, output_.axes);
    add(rows, same, actual);
}

Assessment BlockCheck::result() const {
    Assessment row = worst_;
    row.rank = job_rank_;
    row.output = output_.name;
    row.dtype = name_of(output_.dtype);
    row.remarks = remarks_;
    row.digest = digest_.value();
    Verdict& verdict = row.verdict;
    const int64_t count = elements(output_.shape);
    verdict.metrics = sums_.metrics();
    verdict.table_pass = criteria_.table.passes(verdict.metrics);
    verdict.ratios = ratios_;
    verdict.ratios.coverage = count > 0 ? covered_ / static_cast<double>(count) : 1;
    verdict.first_wrong.count = wrong_;
    if (verdict.status == Status::Pass && verdict.ratios.coverage == 0) {
        verdict.status = Status::Unchecked;
        verdict.reasons = {"no row has a golden, so no value can be checked"};
    } else if (verdict.status != Status::Pass) {
        for (std::string& reason : verdict.reasons) reason = fmt::format("in {}, {}", worst_place_, reason);
        verdict.reasons.push_back(
            fmt::format("it was judged in {}, of which {} {}{}", plural(slabs_.count(), "block"), blocks_as_bad_,
                        verdict.status == Status::Fail ? "failed" : "could not be checked",
                        wrong_ > 0 ? fmt::format(", with {} in all", plural(wrong_, "wrong element")) : ""));
    }
    return row;
}

}  // namespace rankcheck
