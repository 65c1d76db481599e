#include "commands/dry_run.h"

#include <algorithm>
#include <filesystem>

#include "io/out_folder.h"
#include "io/thresholds_file.h"
#include "job/forecast.h"
#include "job/job.h"
#include "plugin/library.h"
#include "trial/goldens.h"

namespace rankcheck {
namespace {

struct Needs {
    double host = 0;  // bytes, of the rank that needs most
    double device = 0;
    double disk = 0;  // of all ranks
    double kernel_seconds = 0;
    double seconds = 0;
};

// A narrow float is stored as float32.
int64_t stored_size(DType dtype) {
    return size_of(is_integer(dtype) ? dtype : DType::Fp32);
}

double file_bytes(const Plan& plan, int rank, bool with_actual) {
    constexpr int64_t kHeaders = 16 << 10;
    const Work work = plan.op().work(rank);
    int64_t bytes = kHeaders;
    if (!with_actual || !plan.stores_least()) bytes += work.golden_terms * work.golden_elements * size_of(DType::Fp64);
    for (const InputSpec& spec : plan.op().inputs(rank)) {
        if (plan.stores_input(spec.name)) bytes += elements(spec.shape) * stored_size(spec.dtype);
    }
    for (const OutputSpec& output : plan.outputs(rank)) {
        if (with_actual) bytes += elements(output.shape) * stored_size(output.dtype);
    }
    return static_cast<double>(bytes);
}

Needs room_for(const Plan& plan, const RunOptions& options, bool buffers_on_host) {
    const Keep keep = options.keep;
    const bool in_blocks = options.goldens.empty() && plan.is_judged_in_blocks();
    // In a large group, some ranks stand for their neighbours.
    const int stride = static_cast<int>(ceil_div(plan.ranks(), 64));
    Needs needs;
    for (int rank = 0; rank < plan.ranks(); rank += stride) {
        const Plan::Footprint own = plan.footprint(rank, in_blocks);
        needs.host = std::max(needs.host, static_cast<double>(own.host + (buffers_on_host ? own.device : 0)));
        needs.device = std::max(needs.device, static_cast<double>(own.device));
        if (keep == Keep::All || keep == Keep::Golden) {
            needs.disk += std::min(stride, plan.ranks() - rank) * file_bytes(plan, rank, keep == Keep::All);
        }
    }
    needs.disk *= static_cast<double>(plan.job_ranks()) / plan.ranks();
    return needs;
}

std::string rough_time(double seconds) {
    if (seconds < 0.01) return "<0.01 s";
    if (seconds < 9.95) return fmt::format("{:.2g} s", seconds);
    if (seconds < 120) return fmt::format("{:.0f} s", seconds);
    return seconds < 7200 ? fmt::format("{:.0f} min", seconds / 60) : fmt::format("{:.1f} h", seconds / 3600);
}

void print_needs(const std::vector<Plan>& plans, const std::vector<Needs>& each, const Needs& all) {
    size_t width = 9;
    for (const Plan& plan : plans) width = std::max(width, printable(plan.name()).size());
    const auto line = [width](const std::string& name, const auto&... cells) {
        fmt::print(fmt::runtime("{:<{}}  {:>10}  {:>11}  {:>10}  {:>8}  {:>9}\n"), name, width, cells...);
    };
    const auto row = [&](const std::string& name, const Needs& needs) {
        line(name, byte_size(needs.host), byte_size(needs.device), byte_size(needs.disk), rough_time(needs.seconds),
             rough_time(needs.kernel_seconds));
    };
    line("case", "host/rank", "device/rank", "disk", "time", "in kernel");
    for (size_t i = 0; i < plans.size(); ++i) row(printable(plans[i].name()), each[i]);
    row("whole run", all);
    std::fflush(stdout);
}

void require_disk(const std::string& out, double bytes) {
    std::error_code error;
    std::filesystem::path folder = std::filesystem::absolute(out.empty() ? "results" : out, error);
    while (!std::filesystem::exists(folder, error) && folder.has_relative_path()) folder = folder.parent_path();
    const auto free = static_cast<double>(std::filesystem::space(folder, error).available);
    if (error || bytes <= free) return;
    bad_input("the run would write {}, but {} has {} free; pass --keep failed, or another --out", byte_size(bytes),
              printable(folder.string()), byte_size(free));
}

}  // namespace

void dry_run(Control& control, const RunOptions& options, std::optional<int> ranks) {
    MachineRequest request = options.machine;
    std::vector<Plan> plans;
    ThresholdTable table;
    control.together([&] {
        if (ranks && control.size() > 1) {
            bad_input("--ranks sizes a job that is not running; under a launcher, leave it out");
        }
        table = load_thresholds(options.thresholds);
        parse_injection(options.inject, ranks.value_or(control.size()));
        if (!options.plugin.empty()) request = fit_request(request, Plugin(options.plugin));
        if (ranks) plans = plan_cases(options.selection, ranks);
    });
    if (!ranks) plans = plan_job(control, options.selection, "");
    if (control.rank() == 0) warn_of_unused_limits(table, plans);
    control.together([&] {
        if (options.goldens.empty()) return;
        for (const Plan& plan : plans) {
            require_same_case(stored_case_folder(options.goldens, plan.name()), plan, options.seed, control.rank());
        }
    });
    Machine machine(control, request);
    RunInfo info;
    machine.describe(info);

    const bool reruns = (options.repeat || options.duration) && options.rerun != Rerun::Off;
    Forecast forecast(control, machine);
    std::vector<Needs> each;
    Needs all;
    for (const Plan& plan : plans) {
        Needs& needs = each.emplace_back(room_for(plan, options, info.transport != "nccl"));
        const StepCosts steps = forecast.seconds(plan);
        const auto rounds = static_cast<double>(options.repeat.value_or(1));
        needs.kernel_seconds = rounds * (reruns ? 2 : 1) * steps.run;
        needs.seconds = rounds * (steps.sum() + (reruns ? steps.run + steps.verdict : 0));
        if (!options.goldens.empty()) needs.seconds -= steps.golden;
        all = {std::max(all.host, needs.host), std::max(all.device, needs.device), all.disk + needs.disk,
               all.kernel_seconds + needs.kernel_seconds, all.seconds + needs.seconds};
    }
    if (options.duration) {
        const double round = all.seconds / static_cast<double>(options.repeat.value_or(1));
        const double seconds = std::max(round, std::min(options.repeat ? all.seconds : HUGE_VAL, *options.duration));
        all.kernel_seconds *= seconds / all.seconds;
        all.seconds = seconds;
    }
    machine.close();
    if (control.rank() == 0) {
        fmt::print("dry run of {} on {}: nothing was checked\n", plural(plans.size(), "case"),
                   plural(plans[0].job_ranks(), "rank"));
        fmt::print("times are scaled from small cases on {} ({}), and leave out {}writing files\n\n",
                   ranks ? "this one process" : "these ranks", printable(machine.device().name()),
                   ranks ? "the links and " : "");
        print_needs(plans, each, all);
    }
    if (ranks) return;
    machine.check_memory(plans, options.goldens.empty());
    control.together([&] {
        if (control.rank() == 0) require_disk(options.out, all.disk);
    });
}

}  // namespace rankcheck
