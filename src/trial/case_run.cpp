#include "trial/case_run.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "check/agreement.h"
#include "check/case_check.h"
#include "core/slabs.h"
#include "results/case_result.h"
#include "trial/audit.h"
#include "trial/block_verdict.h"
#include "trial/goldens.h"
#include "trial/messages.h"
#include "trial/split_golden.h"
#include "trial/trace.h"

namespace rankcheck {
namespace {

// For the groups in which no guard band or input has named anyone.
void add_suspects_from_outputs(CaseResult& result, const Plan& plan) {
    const std::vector<int> named = result.suspect_ranks();
    for (const Suspect& suspect : suspects_from_outputs(failures_in(result.rows), plan)) {
        const auto same_group = [&](int rank) { return rank / plan.ranks() == suspect.rank / plan.ranks(); };
        if (std::none_of(named.begin(), named.end(), same_group)) result.suspects.push_back(suspect);
    }
}

// Collective. The elements whose bits are not the same on all ranks of the group.
int64_t count_differing(const Trial& trial, const OutputSpec& output, MPI_Comm group) {
    constexpr int64_t kWindow = 1 << 20;
    const progress::Doing comparing(progress::Activity::Exchanging, "comparing the ranks' outputs");
    int64_t count = 0;
    std::vector<uint64_t> in_any(kWindow);
    std::vector<uint64_t> in_all(kWindow);
    for (int64_t first = 0, end = elements(output.shape); first < end; first += kWindow) {
        const std::vector<double> values = trial.read_output(output, {first, std::min(first + kWindow, end)});
        const auto length = static_cast<int>(values.size());
        MPI_Allreduce(values.data(), in_any.data(), length, MPI_UINT64_T, MPI_BOR, group);
        MPI_Allreduce(values.data(), in_all.data(), length, MPI_UINT64_T, MPI_BAND, group);
        for (int i = 0; i < length; ++i) count += in_any[i] != in_all[i] ? 1 : 0;
    }
    return count;
}

void drop_hints(CaseResult& result) {
    for (RankResult& row : result.rows) row.hint.clear();
}

// Fails the row of each output that changed, or the first row if only what the rank sent or received did.
void note_other_bits(std::vector<RankResult>& rows, const Plan& plan, const Expectations& golden,
                     const OutputValues& first, const OutputValues& second) {
    const std::vector<OutputSpec> outputs = plan.outputs(rows.front().rank);
    bool noted = false;
    for (auto row = rows.rbegin(); row != rows.rend(); ++row) {
        const auto output = std::find_if(outputs.begin(), outputs.end(),
                                         [&](const OutputSpec& each) { return each.name == row->output; });
        const Assessment changed =
            check_same_bits(*output, golden.at(row->output).axes, first.at(row->output), second.at(row->output));
        if ((changed.verdict.status != Status::Fail || output->in_any_order) && (noted || &*row != &rows.front())) {
            continue;
        }
        noted = true;
        fail_for(*row, {fmt::format("a second run of the same inputs gave other bits, in {} of the output (the first "
                                    "run's are shown as golden)",
                                    plural(changed.verdict.first_wrong.count, "element"))});
        row->worst = changed.worst;
        row->map = changed.map;
        row->diagnosis = changed.diagnosis;
        row->hint = "if the code adds in another order each time on purpose, pass --rerun judge";
    }
}

}  // namespace

const Names& rerun_names() {
    static const Names kNames = {"bits", "judge", "off"};
    return kNames;
}

std::function<void()> in_case(const Plan& plan, std::function<void()> step) {
    return [&plan, step = std::move(step)] {
        try {
            step();
        } catch (Error& error) {
            if (error.code() == ExitCode::CouldNotRun) error.add_context(plan.source().subject());
            throw;
        }
    };
}

CaseRun::CaseRun(Control& control, Device& device, Transport& transport, const Plan& plan, const Implementation& code,
                 CaseSettings settings)
    : control_(control),
      device_(device),
      plan_(plan),
      code_(code),
      settings_(std::move(settings)),
      transport_(transport),
      inputs_(plan.inputs(settings_.seed, control.rank())),
      in_blocks_(settings_.goldens.empty() && plan.is_judged_in_blocks()),
      result_(result_for(plan, "")) {
    settings_.rules.hints = !built_in();
    auto lap = [last = std::chrono::steady_clock::now()]() mutable {
        const auto start = std::exchange(last, std::chrono::steady_clock::now());
        return std::chrono::duration<double>(last - start).count();
    };
    progress::enter_step("inputs");
    control_.together(in_case(plan, [&] {
        own_ = inputs_to_upload(inputs_, transport_.rank());
        if (!settings_.goldens.empty()) {
            require_same_case(settings_.goldens, plan, settings_.seed, control_.rank(), &own_);
        }
    }));
    execute();
    seconds_.run = trial_->time_us() / 1e6;
    seconds_.inputs = lap() - seconds_.run;
    compute_golden();
    seconds_.golden = lap();
    judge_outputs();
    seconds_.verdict = lap();
    if (passed_ && settings_.rerun != Rerun::Off) rerun();

    gather_rows();
    result_.late_ranks = find_late_ranks(result_.rows);
    // On rank 0, a rerun may have named some already.
    if (control_.any(failed_here()) && !control_.any(!result_.suspects.empty())) find_suspects();
    if (result_.suspects.empty()) result_.suspects = odd_ranks_;
    if (built_in()) drop_hints(result_);
}

void CaseRun::execute() {
    progress::enter_step("upload");
    trial_.reset();
    control_.together(in_case(plan_, [&] {
        trial_.emplace(plan_, code_, own_, device_, transport_, settings_.injection.faults_on(control_.rank()));
    }));
    progress::enter_step("run");
    control_.together_talking(in_case(plan_, [&] { trial_->run(); }));
    fault_applied_ = fault_applied_ || trial_->fault_applied();
}

void CaseRun::compute_golden() {
    if (in_blocks_ && plan_.op().has_row_goldens()) return;
    progress::enter_step("golden");
    const int rank = transport_.rank();
    const bool splits = settings_.goldens.empty() && plan_.op().splits_golden();
    if (splits) golden_ = compute_split_golden(control_, plan_.ranks(), plan_, inputs_);
    control_.together(in_case(plan_, [&] {
        golden_ = splits                      ? plan_.expect_from(std::move(golden_), plan_.ranks(), inputs_, rank)
                  : settings_.goldens.empty() ? plan_.expect(inputs_, rank)
                                              : read_golden(settings_.goldens, control_.rank(), plan_.outputs(rank));
    }));
}

void CaseRun::judge_outputs() {
    progress::enter_step("verdict");
    std::vector<Assessment> assessments;
    if (in_blocks_) assessments = check_in_blocks(control_, *trial_, inputs_, golden_, settings_.rules);
    control_.together(in_case(plan_, [&] {
        if (!in_blocks_) {
            actual_ = trial_->read_outputs();
            assessments = check_rank(plan_, inputs_, control_.rank(), golden_, actual_, settings_.rules);
        }
        rows_.clear();
        const Work work = plan_.op().work(transport_.rank());
        for (Assessment& each : assessments) {
            RankResult& row =
                rows_.emplace_back(RankResult{std::move(each), trial_->kernel_names(), trial_->time_us()});
            if (work.flops > 0) row.tflops = work.flops / *row.time_us / 1e6;
            if (work.bytes > 0) row.gbps = work.bytes / *row.time_us / 1e3;
            if (trial_->handed_over()) continue;
            row.own_us = trial_->own_us();
            row.bytes_sent = trial_->recorder().bytes_sent();
        }
        fail_for(rows_.front(), trial_->damage());
    }));
    passed_ = !control_.any(std::any_of(rows_.begin(), rows_.end(),
                                        [](const RankResult& row) { return row.verdict.status != Status::Pass; }));
    for (size_t i = 0; passed_ && plan_.type().same_on_all_ranks && plan_.ranks() > 1 && i < rows_.size(); ++i) {
        compare_ranks(rows_[i], plan_.outputs(control_.rank())[i]);
    }
}

void CaseRun::compare_ranks(RankResult& row, const OutputSpec& output) {
    std::vector<uint64_t> digests;
    for (const std::string& each : control_.all_gather(std::to_string(*row.digest))) {
        digests.push_back(std::stoull(each));
    }
    std::vector<Disagreement> groups;
    for (int first = 0; first < control_.size(); first += plan_.ranks()) {
        groups.emplace_back(std::span(digests).subspan(first, plan_.ranks()), first);
    }
    if (std::ranges::all_of(groups, [](const Disagreement& each) { return each.odd_ranks.empty(); })) return;
    const bool required = plan_.same_bits() || built_in();
    groups[control_.rank() / plan_.ranks()].note(row, count_differing(*trial_, output, control_.group(plan_.ranks())),
                                                 elements(output.shape), required);
    if (!required) return;
    passed_ = false;
    for (const Disagreement& each : groups) add_new_suspects(each.suspects(), odd_ranks_);
}

bool CaseRun::failed_here() const {
    return !failures_in(rows_).empty();
}

void CaseRun::gather_rows() {
    for (size_t output = 0; output < rows_.size(); ++output) {
        std::vector<RankResult> ranks = from_messages<RankResult>(control_.gather(to_message(rows_[output])));
        result_.rows.resize(ranks.size() * rows_.size());
        for (size_t rank = 0; rank < ranks.size(); ++rank) {
            result_.rows[rank * rows_.size() + output] = std::move(ranks[rank]);
        }
    }
}

void CaseRun::rerun() {
    std::vector<uint64_t> first;
    control_.together(in_case(plan_, [&] { first = trace_of(*trial_); }));
    const OutputValues first_outputs = std::move(actual_);
    const std::vector<RankResult> first_rows = rows_;
    execute();
    judge_outputs();
    if (!passed_) return;
    rows_ = first_rows;
    // A library may add in another order each time.
    if (settings_.rerun == Rerun::Judge || trial_->recorder().library_summed()) return;

    int difference = -1;
    control_.together(in_case(plan_, [&] {
        const std::vector<uint64_t> second = trace_of(*trial_);
        if (first != second) {
            difference =
                static_cast<int>(std::mismatch(first.begin(), first.end(), second.begin()).first - first.begin());
        }
    }));
    passed_ = !control_.any(difference >= 0);
    if (passed_) return;
    if (difference >= 0 && in_blocks_) fail_for(rows_.front(), {"a second run of the same inputs gave other bits"});
    if (difference >= 0 && !in_blocks_) note_other_bits(rows_, plan_, golden_, first_outputs, actual_);
    std::vector<int> all;
    for (const std::string& each : control_.gather(std::to_string(difference))) all.push_back(std::stoi(each));
    for (auto group = all.begin(); group != all.end(); group += plan_.ranks()) {
        std::vector<Suspect> suspects =
            blame_rerun({group, group + plan_.ranks()}, static_cast<int>(group - all.begin()));
        // A plugin's messages are not traced, so a rank may only have received the change.
        if (trial_->handed_over() && plan_.type().communicates && !suspects.empty()) {
            std::vector<int> changed;
            for (const Suspect& each : suspects) changed.push_back(each.rank);
            suspects = blame_minority(changed, plan_.ranks(), suspects.front().stage, suspects.front().detail);
        }
        result_.suspects.insert(result_.suspects.end(), suspects.begin(), suspects.end());
    }
}

void CaseRun::find_suspects() {
    progress::enter_step("audit");
    Evidence own;
    control_.together(in_case(plan_, [&] { own = examine(*trial_, inputs_, control_.rank(), failed_here()); }));
    const std::vector<Evidence> all = from_messages<Evidence>(control_.gather(to_message(own)));
    bool data_changed = false;
    for (auto first = all.begin(); first != all.end(); first += plan_.ranks()) {
        const std::vector<Evidence> group(first, first + plan_.ranks());
        if (std::none_of(group.begin(), group.end(), [](const Evidence& each) { return each.failed; })) continue;
        const Blame blame = name_suspects(group, control_.hosts());
        result_.suspects.insert(result_.suspects.end(), blame.suspects.begin(), blame.suspects.end());
        result_.unchecked_stages.insert(result_.unchecked_stages.end(), blame.unchecked.begin(), blame.unchecked.end());
        data_changed = data_changed || blame.data_changed;
    }
    if (trial_->handed_over()) add_suspects_from_outputs(result_, plan_);
    if (data_changed) drop_hints(result_);
}

void CaseRun::save(const std::string& case_folder, bool golden_only) const {
    RankFileHeader header = header_for(plan_, settings_.seed, control_.rank(), own_);
    header.inject = settings_.injection.text();
    header.has_golden = golden_only || !plan_.stores_least();
    const Expectations none;
    write_rank_file(case_folder, header, header.has_golden ? golden_ : none, [&](Hdf5File& file) {
        write_inputs(file, plan_, own_);
        // A golden that was judged by in blocks is computed again.
        const auto goldens = header.has_golden && golden_.empty()
                                 ? plan_.op().row_goldens(inputs_, transport_.rank(), plan_.arithmetic())
                                 : nullptr;
        for (const OutputSpec& output : plan_.outputs(control_.rank())) {
            if (goldens && output.has_golden()) {
                write_golden_in_slabs(file, header, output, [&](Range rows) {
                    return std::move(plan_.as_declared(goldens->expect(rows)).at(output.name));
                });
            }
            if (golden_only) continue;
            const Slabs slabs(output.shape);
            file.reserve("/actual/" + output.name, output.shape, output.dtype);
            for (int64_t index = 0; index < slabs.count(); ++index) {
                const Range rows = slabs.rows(index);
                file.write_rows("/actual/" + output.name, rows, trial_->read_output(output, slabs.elements_of(rows)));
            }
        }
    });
}

}  // namespace rankcheck
