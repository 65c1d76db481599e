#include "run/runner.h"

#include <algorithm>

#include "io/file.h"
#include "io/out_folder.h"
#include "io/toml.h"
#include "plugin/descriptor.h"
#include "run/assess.h"
#include "run/case_run.h"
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
        MachineRequest request = options_.machine;
        control_.together([&] {
            table_ = load_thresholds(options_.thresholds);
            if (!options_.inject.empty()) injection_ = parse_injection(options_.inject, control_.size());
            if (!options_.plugin.empty()) request = fit_request(request, plugin_.emplace(options_.plugin));
        });
        require_same_plugin();
        plans_ = plan_job(
            control_, options_.selection,
            fmt::format("{} {} {} {} {} {}", options_.seed, options_.machine.backend, options_.machine.transport,
                        static_cast<int>(options_.gate), static_cast<int>(options_.keep), options_.inject));
        control_.together([&] {
            if (options_.goldens.empty()) return;
            for (const Plan& plan : plans_) {
                require_same_case(stored_case_folder(options_.goldens, plan.name()), plan, options_.seed,
                                  control_.rank());
            }
        });
        info_ = start_run_info(options_.command);
        info_.gate = gate_names()[static_cast<size_t>(options_.gate)];
        info_.inject = injection_ ? injection_->text() : "";
        info_.seed = options_.seed;
        if (plugin_) info_.plugin = {plugin_->name(), plugin_->path()};
        try {
            machine_ = std::make_unique<Machine>(control_, request);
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

    void require_same_plugin() {
        const std::string own = plugin_ ? std::to_string(plugin_->file_digest()) : "";
        const std::string agreed = control_.broadcast(own);
        control_.together([&] {
            if (own == agreed) return;
            bad_input("--plugin differs from rank 0's: here it is {}; give every node the same library",
                      plugin_ ? plugin_->subject() : "not given");
        });
    }

    void run_case(const Plan& plan) {
        progress::enter_case(plan.name());
        if (!plugin_) return run_trial(plan, plan.op());
        const PluginSite site = machine_->plugin_site(plan.ranks());
        std::optional<Descriptor> descriptor;
        control_.together_talking(in_case(plan, [&] { descriptor.emplace(*plugin_, plan, site); }));
        const Names refusals = control_.all_gather(descriptor->refusal());
        if (std::all_of(refusals.begin(), refusals.end(), std::mem_fn(&std::string::empty))) {
            run_trial(plan, *descriptor);
        } else {
            ++skipped_;
            control_.together([&] {
                if (ledger_) ledger_->add(skipped_result(plan, replay(plan), descriptor->kernel_name(), refusals));
            });
        }
        // After the verdict, since freeing memory on a GPU would finish work that run left on another stream.
        control_.together_talking(in_case(plan, [&] { descriptor->destroy(); }));
    }

    void run_trial(const Plan& plan, const Implementation& code) {
        const CaseRun run(control_, *machine_, plan, code,
                          {options_.seed,
                           {options_.gate, table_.limit(plan.type().name, plan.dtype(), plan.format())},
                           injection_,
                           options_.goldens.empty() ? "" : stored_case_folder(options_.goldens, plan.name())});
        fault_applied_ = fault_applied_ || run.fault_applied();
        progress::enter_step("saving");
        control_.together([&] {
            if (options_.keep == Keep::Failed ? !run.passed() : options_.keep != Keep::None) {
                run.save(case_folder(folder_, plan.name()), options_.keep != Keep::Golden);
            }
        });
        control_.together([&] {
            CaseResult result = run.result();
            result.replay = replay(plan);
            if (ledger_) ledger_->add(std::move(result));
        });
    }

    std::string replay(const Plan& plan) const {
        Names words = {"mpirun", "-n", std::to_string(control_.size()), options_.command.front(), "run"};
        words.insert(words.end(), plan.source().source.begin(), plan.source().source.end());
        words.insert(words.end(), {"--seed", std::to_string(options_.seed), "--backend", info_.backend, "--transport",
                                   info_.transport});
        if (plugin_) words.insert(words.end(), {"--plugin", options_.plugin});
        if (options_.gate != Gate::Bound) words.insert(words.end(), {"--gate", info_.gate});
        if (!options_.thresholds.empty()) words.insert(words.end(), {"--thresholds", options_.thresholds});
        if (injection_) words.insert(words.end(), {"--inject", info_.inject});
        return shell_line(words);
    }

    ExitCode finish() {
        std::string doubt;
        if (injection_ && !control_.any(fault_applied_)) {
            doubt = fmt::format("--inject {} found nothing to act on in these cases; {}", info_.inject,
                                plugin_ ? "a plugin's kernels and messages are out of its reach"
                                        : "`rankcheck list faults` says what it needs");
        }
        if (skipped_ == plans_.size() && plugin_) {
            doubt = fmt::format("plugin '{}' skipped every case, so nothing was checked", plugin_->name());
        } else if (skipped_ > 0 && options_.skip_is_error) {
            doubt = fmt::format("plugin '{}' skipped {} of {} cases, and --on-skip is error", plugin_->name(), skipped_,
                                plans_.size());
        }
        ExitCode code = ExitCode::Pass;
        control_.together([&] {
            if (ledger_) code = ledger_->finish(doubt);
        });
        return control_.of_rank_0(code);
    }

    Control& control_;
    const RunOptions& options_;
    ThresholdTable table_;
    std::optional<Injection> injection_;
    std::optional<Plugin> plugin_;
    std::vector<Plan> plans_;
    RunInfo info_;
    std::unique_ptr<Machine> machine_;
    std::exception_ptr machine_failure_;
    std::optional<Ledger> ledger_;  // on rank 0
    std::string folder_;
    bool fault_applied_ = false;
    size_t skipped_ = 0;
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
