#include "tools/write_goldens.h"

#include "core/parallel.h"
#include "io/case_file.h"
#include "io/out_folder.h"
#include "run/goldens.h"
#include "run/machine.h"

namespace rankcheck {

void write_goldens(Control* control, const GoldenOptions& options) {
    const int worker = control != nullptr ? control->rank() : 0;
    const int workers = control != nullptr ? control->size() : 1;
    const int workers_here = control != nullptr ? control->local_size() : 1;
    const auto together = [control](const std::function<void()>& step) {
        control != nullptr ? control->together(step) : step();
    };
    share_cores(workers_here);

    std::vector<Plan> plans;
    const auto for_own_files = [&](const std::function<void(const Plan&, int)>& visit) {
        int64_t file = 0;
        for (const Plan& plan : plans) {
            for (int rank = 0; rank < plan.job_ranks(); ++rank) {
                if (file++ % workers == worker) visit(plan, rank);
            }
        }
    };
    together([&] {
        plans = plan_cases(options.selection, std::nullopt, options.ranks);
        for_own_files([&](const Plan& plan, int rank) {
            const auto bytes = static_cast<double>(plan.footprint(rank).host);
            require_host_memory(plan, bytes, bytes * workers_here, workers_here);
            plan.check_inputs(rank);
        });
    });
    together([&] {
        Names cases;
        for (const Plan& plan : plans) cases.push_back(case_file_text(plan.source(), plan.identity()));
        if (worker == 0) claim_out_folder(options.out, "cases.toml", join(cases, "\n"));
    });
    together([&] {
        for_own_files([&](const Plan& plan, int rank) {
            const Inputs inputs = plan.inputs(options.seed, rank);
            const std::vector<HostInput> own = read_inputs(inputs, rank);
            write_rank_file(case_folder(options.out, plan.name()), header_for(plan, options.seed, rank, own),
                            plan.expect(inputs, rank), [&](Hdf5File& file) { write_inputs(file, own); });
        });
    });
    if (worker != 0) return;
    for (const Plan& plan : plans) {
        fmt::print("{}: {} rank{}, seed {}\n", printable(case_folder(options.out, plan.name())), plan.ranks(),
                   plan.ranks() == 1 ? "" : "s", options.seed);
    }
}

}  // namespace rankcheck
