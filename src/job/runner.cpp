#include "job/runner.h"

#include <algorithm>

#include "core/digest.h"
#include "io/out_folder.h"
#include "io/thresholds_file.h"
#include "job/case_recorder.h"
#include "job/job.h"
#include "job/progress_line.h"
#include "plugin/plugged_case.h"
#include "results/case_result.h"
#include "results/run_folder.h"
#include "trial/case_run.h"
#include "trial/goldens.h"

namespace rankcheck {
namespace {

class Runner {
  public:
    Runner(Control& control, const RunOptions& options, const Printers& printers)
        : control_(control), options_(options), printers_(printers) {}

    ExitCode run() {
        prepare();
        const Control::Reporting reporting(control_, [this](const Incident& incident) {
            recorder_ ? recorder_->abandon_for_good(incident) : report_for_rank_0(folder_, fresh_, incident, printers_);
        });
        try {
            // A GPU that does not start is reported only now, so that summary.json tells of it.
            if (!machine_) std::rethrow_exception(machine_failure_);
            for (int64_t turn = first_turn(); goes_on(turn); ++turn) {
                run_case(turn % std::ssize(plans_), turn / std::ssize(plans_));
            }
            progress::enter_case("");
            machine_->close();
            return finish();
        } catch (const Error& error) {
            if (recorder_) recorder_->abandon(incident_of(error), error.code());
            throw;
        }
    }

  private:
    // All that can be refused as bad input comes before the folder is touched.
    void prepare() {
        MachineRequest request = options_.machine;
        control_.together([&] {
            table_ = load_thresholds(options_.thresholds);
            injection_ = parse_injection(options_.inject, control_.size());
            if (!options_.plugin.empty()) request = fit_request(request, plugin_.emplace(options_.plugin));
        });
        require_same_plugin();
        plans_ = plan_job(control_, options_.selection,
                          fmt::format("{} {} {} {} {} {} {} {} {}", options_.seed, options_.machine.backend,
                                      options_.machine.transport, static_cast<int>(options_.gate),
                                      static_cast<int>(options_.keep), options_.inject, options_.repeat.value_or(0),
                                      options_.duration.has_value(), static_cast<int>(options_.rerun)),
                          &input_warnings_);
        if (control_.rank() == 0) warn_of_unused_limits(table_, plans_);
        control_.together([&] {
            if (options_.goldens.empty()) return;
            for (const Plan& plan : plans_) {
                require_same_case(stored_case_folder(options_.goldens, plan.name()), plan, options_.seed,
                                  control_.rank());
            }
        });
        describe_run();
        try {
            machine_ = std::make_unique<Machine>(control_, request);
        } catch (const GpusFailed& error) {
            fresh_.info.places = error.places;
            machine_failure_ = std::current_exception();
        } catch (const Error&) {
            machine_failure_ = std::current_exception();
        }
        if (machine_) {
            machine_->check_memory(plans_, options_.goldens.empty());
            machine_->describe(fresh_.info);
        } else if (control_.any(control_.rank() == 0 && options_.resume && holds_record(options_.out))) {
            // A resume that cannot start leaves the stored run as it is.
            std::rethrow_exception(machine_failure_);
        }
        progress::enter_step("claiming the folder");
        control_.together([&] {
            if (control_.rank() == 0) recorder_.emplace(Destination{options_.out, options_.resume}, fresh_, printers_);
        });
        folder_ = control_.broadcast(recorder_ ? recorder_->writer().folder() : "");
    }

    void require_same_plugin() {
        const std::string own = plugin_ ? std::to_string(plugin_->file_digest()) : "";
        const std::string agreed = control_.broadcast(own);
        control_.together([&] {
            if (own == agreed) return;
            bad_input("--plugin differs from rank 0's: here it is {}; give every node the same library",
                      plugin_ ? plugin_->subject() : "not given");
        });
    }

    void describe_run() {
        RunInfo& info = fresh_.info = start_cases_info(options_.command);
        info.gate = gate_names()[static_cast<size_t>(options_.gate)];
        info.inject = injection_.text();
        info.seed = options_.seed;
        info.warnings = input_warnings_;
        if (plugin_) info.plugin = {plugin_->name(), plugin_->path()};
        fresh_.planned = describe_plans(control_, plans_);
        fresh_.planned_cases = plans_.size();

        std::string limits;
        for (const ThresholdTable::Entry& entry : table_.entries()) {
            limits += entry.op + name_of(entry.dtype) + entry.format + entry.limit.text();
        }
        fresh_.settings = {
            {"rank count", std::to_string(control_.size())},
            {"seed", std::to_string(options_.seed)},
            {"gate", info.gate},
            {"thresholds digest", fmt::format("{:016x}", digest(limits))},
            {"plugin digest", plugin_ ? fmt::format("{:016x}", plugin_->file_digest()) : ""},
            // An injected hang or crash changes no result, so a resume may leave it out.
            {"injected fault", injection_.only([](auto& fault) { return fault.fatal == nullptr; }).text()},
            {"rerun", !soaks() ? "" : rerun_names()[static_cast<size_t>(options_.rerun)]}};
    }

    bool soaks() const { return options_.repeat || options_.duration; }

    // A turn is one round of one case. Each round goes through all the cases before the next begins.
    int64_t first_turn() const {
        double turns = 0;
        if (recorder_) {
            for (const CaseResult& result : recorder_->writer().run().cases) {
                turns += static_cast<double>(result.rounds);
            }
        }
        return static_cast<int64_t>(control_.largest({turns})[0]);
    }

    bool goes_on(int64_t turn) const {
        const int64_t cases = std::ssize(plans_);
        const std::optional<int64_t> rounds = soaks() ? options_.repeat : 1;
        if (rounds && turn / cases >= *rounds) return false;
        const double seconds = recorder_ ? recorder_->writer().seconds() : 0;
        if (options_.duration && turn >= cases && control_.any(seconds >= *options_.duration)) return false;
        const std::string where = fmt::format(
            "{}case {} of {}",
            !soaks() ? "" : fmt::format("round {}{}, ", turn / cases + 1, rounds ? fmt::format(" of {}", *rounds) : ""),
            turn % cases + 1, cases);
        if (control_.asked_to_stop()) {
            could_not_run("the run was ended by SIGUSR1 before {}; --resume goes on from there", where);
        }
        if (!recorder_) return true;
        std::optional<double> left;
        if (rounds && turn > 0) {
            left =
                seconds * (static_cast<double>(*rounds) * static_cast<double>(cases) / static_cast<double>(turn) - 1);
        }
        if (options_.duration) {
            left = std::max(0.0, std::min(left.value_or(*options_.duration), *options_.duration - seconds));
        }
        show_progress(where, seconds, left);
        return true;
    }

    void run_case(size_t index, int64_t round) {
        const Plan& plan = plans_[index];
        progress::enter_case(plan.name());
        control_.together([&] {
            if (recorder_) recorder_->writer().reopen();
        });
        if (!plugin_) return run_round(index, round, plan.op());
        const PluginSite site = machine_->plugin_site(plan.ranks());
        std::optional<PluggedCase> plugged;
        progress::enter_step("plugin create");
        control_.together_talking(in_case(plan, [&] { plugged.emplace(*plugin_, plan, site); }));
        const Names refusals = control_.all_gather(plugged->refusal());
        if (std::all_of(refusals.begin(), refusals.end(), std::mem_fn(&std::string::empty))) {
            run_round(index, round, *plugged);
        } else {
            control_.together([&] {
                if (recorder_) {
                    recorder_->add(index,
                                   skipped_result(plan, replay(plan, options_.seed), plugged->kernel_name(), refusals));
                }
            });
        }
        // This comes after the verdict, since freeing memory on a GPU would finish work that run left on another
        // stream.
        progress::enter_step("plugin destroy");
        control_.together_talking(in_case(plan, [&] { plugged->destroy(); }));
    }

    void run_round(size_t index, int64_t round, const Implementation& code) {
        const Plan& plan = plans_[index];
        const uint64_t seed = (options_.seed + round) & INT64_MAX;
        const CaseRun run(
            control_, machine_->device(), machine_->transport(plan.ranks()), plan, code,
            {seed,
             {options_.gate, table_},
             injection_,
             options_.goldens.empty() || round > 0 ? "" : stored_case_folder(options_.goldens, plan.name()),
             soaks() ? options_.rerun : Rerun::Off});
        CaseResult result = run.result();
        result.seed = seed;
        result.replay = replay(plan, seed);
        result.fault_applied = control_.any(run.fault_applied());

        // The tensors come first, so that a case in the record is whole. A failure is recorded even if they cannot be.
        progress::enter_step("saving");
        const bool kept = control_.any(recorder_ && recorder_->would_keep(index, result.status()));
        std::exception_ptr unsaved;
        try {
            control_.together([&] {
                if (kept && (options_.keep == Keep::Failed ? !run.passed() : options_.keep != Keep::None)) {
                    run.save(case_folder(folder_, plan.name()), options_.keep == Keep::Golden);
                }
            });
        } catch (const Error&) {
            if (run.passed()) throw;
            unsaved = std::current_exception();
        }
        control_.together([&] {
            if (recorder_) recorder_->add(index, std::move(result));
        });
        if (unsaved) std::rethrow_exception(unsaved);
    }

    std::string replay(const Plan& plan, uint64_t seed) const {
        const RunInfo& info = fresh_.info;
        Names words = {"mpirun", "-n", std::to_string(control_.size()), options_.command.front(), "run"};
        words.insert(words.end(), plan.source().source.begin(), plan.source().source.end());
        words.insert(words.end(),
                     {"--seed", std::to_string(seed), "--backend", info.backend, "--transport", info.transport});
        if (soaks() && options_.rerun != Rerun::Bits) {
            words.insert(words.end(), {"--rerun", fresh_.settings.at("rerun")});
        }
        if (plugin_) words.insert(words.end(), {"--plugin", path_argument(options_.plugin)});
        if (options_.gate != Gate::Bound) words.insert(words.end(), {"--gate", info.gate});
        if (!options_.thresholds.empty()) {
            words.insert(words.end(), {"--thresholds", path_argument(options_.thresholds)});
        }
        if (!info.inject.empty()) words.insert(words.end(), {"--inject", info.inject});
        return shell_line(words) + (soaks() ? kReplayRounds + std::string("1") : "");
    }

    // Why the run proves nothing even if every case passed.
    std::string doubt() const {
        const std::vector<CaseResult>& cases = recorder_->writer().run().cases;
        const auto skipped =
            std::count_if(cases.begin(), cases.end(), [](auto& each) { return each.status() == Status::Skipped; });
        if (plugin_ && skipped == std::ssize(cases)) {
            return fmt::format("plugin '{}' skipped every case, so nothing was checked", plugin_->name());
        }
        if (plugin_ && skipped > 0 && options_.skip_is_error) {
            return fmt::format("plugin '{}' skipped {} of {} cases, and --on-skip is error", plugin_->name(), skipped,
                               cases.size());
        }
        if (options_.inject.empty() ||
            std::any_of(cases.begin(), cases.end(), std::mem_fn(&CaseResult::fault_applied))) {
            return "";
        }
        return fmt::format("--inject {} found nothing to act on in these cases; {}", fresh_.info.inject,
                           plugin_ ? "a plugin's kernels and messages are out of its reach"
                                   : "`rankcheck list faults` says what it needs");
    }

    ExitCode finish() {
        progress::enter_step("saving");
        ExitCode code = ExitCode::Pass;
        control_.together([&] {
            if (recorder_) code = recorder_->finish(doubt());
        });
        return control_.of_rank_0(code);
    }

    Control& control_;
    const RunOptions& options_;
    const Printers& printers_;
    ThresholdTable table_;
    Injection injection_;
    std::optional<Plugin> plugin_;
    std::vector<Plan> plans_;
    Names input_warnings_;
    RunResult fresh_;  // before its first case
    std::unique_ptr<Machine> machine_;
    std::exception_ptr machine_failure_;
    std::optional<CaseRecorder> recorder_;  // on rank 0
    std::string folder_;
};

}  // namespace

ExitCode run_cases(Control& control, const RunOptions& options, const Printers& printers) {
    return Runner(control, options, printers).run();
}

}  // namespace rankcheck
