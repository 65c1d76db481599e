#include "run/runner.h"

#include <algorithm>

#include "io/file.h"
#include "io/out_folder.h"
#include "io/toml.h"
#include "report/messages.h"
#include "run/assess.h"
#include "run/audit.h"
#include "run/goldens.h"
#include "run/job.h"
#include "run/ledger.h"

namespace rankcheck {
namespace {

class Runner {
  public:
    Runner(Control& control, const RunOptions& options) : control_(control), options_(options) {}

    ExitCode run() {
        prepare();
        try {
            // After the folder is claimed, so that summary.json tells of a GPU that does not start.
            if (!machine_) std::rethrow_exception(machine_failure_);
            for (const Plan& plan : plans_) run_case(plan);
            return finish();
        } catch (const Error& error) {
            if (ledger_) ledger_->abandon(error);
            throw;
        }
    }

  private:
    // All that can be refused as bad input comes before the folder is touched.
    void prepare() {
        control_.together([&] {
            table_ = load_thresholds(options_.thresholds);
            if (!options_.inject.empty()) injection_ = parse_injection(options_.inject, control_.size());
        });
        plans_ = plan_job(
            control_, options_.selection,
            fmt::format("{} {} {} {} {} {}", options_.seed, options_.machine.backend, options_.machine.transport,
                        static_cast<int>(options_.gate), static_cast<int>(options_.keep), options_.inject));
        control_.together([&] {
            if (options_.goldens.empty()) return;
            for (const Plan& plan : plans_) {
                require_same_case(case_folder(options_.goldens, plan.name()), plan, options_.seed, control_.rank());
            }
        });
        info_ = start_run_info(options_.command);
        info_.gate = gate_names()[static_cast<size_t>(options_.gate)];
        info_.inject = injection_ ? injection_->text() : "";
        info_.seed = options_.seed;
        try {
            machine_ = std::make_unique<Machine>(control_, options_.machine);
        } catch (const Error&) {
            machine_failure_ = std::current_exception();
        }
        if (machine_) {
            machine_->check_memory(plans_);
            machine_->describe(info_);
        }
        control_.together([&] {
            if (control_.rank() == 0) ledger_.emplace(options_.out, info_, names_of(plans_));
        });
        folder_ = control_.broadcast(ledger_ ? ledger_->folder() : "");
    }

    void run_case(const Plan& plan) {
        const int job_rank = control_.rank();
        Transport& transport = machine_->transport(plan.ranks());
        const Inputs inputs = plan.inputs(options_.seed, job_rank);
        std::vector<HostInput> own;
        std::optional<Trial> trial;
        control_.together(in_case(plan, [&] {
            own = read_inputs(inputs, transport.rank());
            if (!options_.goldens.empty()) {
                require_same_case(case_folder(options_.goldens, plan.name()), plan, options_.seed, job_rank, &own);
            }
            trial.emplace(plan, own, machine_->device(), transport,
                          injection_ ? injection_->fault_on(job_rank) : nullptr);
        }));
        control_.together_talking(in_case(plan, [&] { trial->run(); }));
        fault_applied_ = fault_applied_ || trial->fault_applied();

        Expectation expectation;
        std::vector<double> actual;
        RankResult row;
        control_.together(in_case(plan, [&] {
            expectation = options_.goldens.empty()
                              ? plan.expect(inputs, transport.rank())
                              : read_expectation(case_folder(options_.goldens, plan.name()), job_rank);
            actual = trial->read("out");
            row = assess_output(expectation, actual,
                                {options_.gate, table_.limit(plan.type().name, plan.dtype(), plan.format())}, job_rank);
            explain_with_case(row, expectation, actual, plan, inputs);
            assess_side_effects(row, *trial, own);
            row.kernel = trial->kernel_names();
            row.time_us = trial->time_us();
            row.bytes_sent = trial->recorder().bytes_sent();
        }));

        CaseResult result = result_for(plan, replay(plan));
        result.rows = from_messages<RankResult>(control_.gather(to_message(row)));
        if (control_.any(row.verdict.status == Status::Fail)) result.suspects = find_suspects(*trial, row);
        // No declaration excuses data that changed in memory or on its way.
        const auto damaged = [](const Suspect& each) { return contains({"input", "memory", "transfer"}, each.stage); };
        if (std::any_of(result.suspects.begin(), result.suspects.end(), damaged)) {
            for (RankResult& each : result.rows) each.hint.clear();
        }
        const bool keeps = options_.keep == Keep::Failed ? control_.any(row.verdict.status != Status::Pass)
                                                         : options_.keep != Keep::None;
        control_.together([&] {
            if (ledger_) ledger_->add(std::move(result));
            if (keeps) save(*trial, own, expectation, actual);
        });
    }

    // Names the case in an error that does not.
    static std::function<void()> in_case(const Plan& plan, std::function<void()> step) {
        return [&plan, step = std::move(step)] {
            try {
                step();
            } catch (Error& error) {
                if (error.code() == ExitCode::CouldNotRun) error.add_context(plan.source().subject());
                throw;
            }
        };
    }

    // Empty but on rank 0.
    std::vector<Suspect> find_suspects(const Trial& trial, const RankResult& row) {
        Evidence own;
        control_.together(
            in_case(trial.plan(), [&] { own = examine(trial, row.rank, row.verdict.status == Status::Fail); }));
        const std::vector<Evidence> all = from_messages<Evidence>(control_.gather(to_message(own)));
        std::vector<Suspect> suspects;
        for (auto first = all.begin(); first != all.end(); first += trial.plan().ranks()) {
            const std::vector<Evidence> group(first, first + trial.plan().ranks());
            if (std::none_of(group.begin(), group.end(), [](const Evidence& each) { return each.failed; })) continue;
            for (const Suspect& suspect : name_suspects(group)) suspects.push_back(suspect);
        }
        return suspects;
    }

    void save(const Trial& trial, const std::vector<HostInput>& inputs, const Expectation& expectation,
              const std::vector<double>& actual) const {
        const Plan& plan = trial.plan();
        RankFileHeader header = header_for(plan, options_.seed, control_.rank(), inputs);
        header.inject = info_.inject;
        write_rank_file(case_folder(folder_, plan.name()), header, expectation, [&](Hdf5File& file) {
            write_inputs(file, inputs);
            if (options_.keep == Keep::Golden) return;
            file.write("/actual/out", expectation.shape, plan.dtype(), actual);
            const std::string trip = plan.op().round_trip();
            if (!trip.empty()) file.write("/actual/" + trip, inputs.front().spec.shape, plan.dtype(), trial.read(trip));
        });
    }

    std::string replay(const Plan& plan) const {
        Names words = {"mpirun", "-n", std::to_string(control_.size()), options_.command.front(), "run"};
        words.insert(words.end(), plan.source().source.begin(), plan.source().source.end());
        words.insert(words.end(), {"--seed", std::to_string(options_.seed), "--backend", info_.backend, "--transport",
                                   info_.transport});
        if (options_.gate != Gate::Bound) words.insert(words.end(), {"--gate", info_.gate});
        if (!options_.thresholds.empty()) words.insert(words.end(), {"--thresholds", options_.thresholds});
        if (injection_) words.insert(words.end(), {"--inject", info_.inject});
        return shell_line(words);
    }

    ExitCode finish() {
        const bool idle_fault = injection_ && !control_.any(fault_applied_);
        ExitCode code = ExitCode::Pass;
        control_.together([&] {
            if (!ledger_) return;
            code = ledger_->finish(idle_fault ? fmt::format("--inject {} found nothing to act on in these cases; "
                                                            "`rankcheck list faults` says what it needs",
                                                            info_.inject)
                                              : "");
        });
        return static_cast<ExitCode>(std::stoi(control_.broadcast(std::to_string(static_cast<int>(code)))));
    }

    Control& control_;
    const RunOptions& options_;
    ThresholdTable table_;
    std::optional<Injection> injection_;
    std::vector<Plan> plans_;
    RunInfo info_;
    std::unique_ptr<Machine> machine_;
    std::exception_ptr machine_failure_;
    std::optional<Ledger> ledger_;  // on rank 0
    std::string folder_;
    bool fault_applied_ = false;
};

}  // namespace

ExitCode run_cases(Control& control, const RunOptions& options) {
    return Runner(control, options).run();
}

ThresholdTable load_thresholds(const std::string& path) {
    ThresholdTable table;
    if (!path.empty()) table.add(parse_toml(read_text(path), path), operator_names());
    return table;
}

}  // namespace rankcheck
