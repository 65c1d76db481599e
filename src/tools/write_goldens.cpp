#include "tools/write_goldens.h"

#include <algorithm>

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
        for (const Export format : options.exports) {
            for (const Plan& plan : plans) require_exportable(format, plan);
        }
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
            const Expectation expectation = plan.expect(inputs, rank);
            write_rank_file(case_folder(options.out, plan.name()), header_for(plan, options.seed, rank, own),
                            expectation, [&](Hdf5File& file) { write_inputs(file, own); });
            for (const Export format : options.exports) export_rank(format, options.out, plan, rank, own, expectation);
        });
    });
    if (worker != 0) return;
    for (const Plan& plan : plans) {
        fmt::print("{}: {}, seed {}\n", printable(case_folder(options.out, plan.name())), plural(plan.ranks(), "rank"),
                   options.seed);
        if (std::count(options.exports.begin(), options.exports.end(), Export::Cann) > 0) {
            fmt::print("{}: the same for compare-cann\n", printable(cann_export_folder(options.out, plan)));
        }
    }
}

}  // namespace rankcheck
