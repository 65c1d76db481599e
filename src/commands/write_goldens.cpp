#include "commands/write_goldens.h"

#include <algorithm>
#include <boost/algorithm/string/join.hpp>
#include <set>

#include "cases/case_file.h"
#include "core/cores.h"
#include "io/out_folder.h"
#include "job/machine.h"
#include "trial/goldens.h"
#include "trial/split_golden.h"

namespace rankcheck {

namespace {

// Bulky inputs are left out of the file, or pass through memory at least one entry of their first axis at a time.
int64_t bytes_needed(const GoldenOptions& options, const Plan& plan, int rank) {
    const Plan::Footprint needs = plan.footprint(rank);
    if (!plan.op().has_bulky_inputs() || !options.exports.empty()) return needs.host;
    int64_t bytes = needs.golden;
    for (const InputSpec& input : plan.op().inputs(rank % plan.ranks())) {
        if (plan.stores_input(input.name)) bytes += elements(input.shape) / input.shape[0] * size_of(DType::Fp32);
    }
    return bytes;
}

void write_rank(const GoldenOptions& options, const Plan& plan, const Inputs& inputs, int rank,
                const Expectations& golden) {
    const std::vector<HostInput> own =
        options.exports.empty() ? inputs_for_file(plan, inputs, rank) : read_inputs(inputs, rank);
    write_rank_file(case_folder(options.out, plan.name()), header_for(plan, options.seed, rank, own), golden,
                    [&](Hdf5File& file) { write_inputs(file, plan, own); });
    for (const Export format : options.exports) export_rank(format, options.out, plan, rank, own, golden);
}

}  // namespace

void write_goldens(Control* control, const GoldenOptions& options) {
    const int worker = control != nullptr ? control->rank() : 0;
    const int workers = control != nullptr ? control->size() : 1;
    const int workers_here = control != nullptr ? control->local_size() : 1;
    const auto together = [control](const std::function<void()>& step) {
        control != nullptr ? control->together(step) : step();
    };
    if (control != nullptr) divide_cores_on_node(workers_here, std::bind_front(&Control::sums_on_node, control));

    std::vector<Plan> plans;
    std::set<std::string> warned;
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
            const auto bytes = static_cast<double>(bytes_needed(options, plan, rank));
            require_host_memory(plan, bytes, bytes * workers_here, workers_here);
            for (const std::string& note : plan.check_inputs(rank)) {
                if (warned.insert(plan.name()).second || rank == 0) {
                    fmt::print(stderr, "warning: {}\n", printable(note));
                }
            }
        });
    });
    together([&] {
        Names cases;
        for (const Plan& plan : plans) cases.push_back(case_file_text(plan.source(), plan.identity()));
        if (worker == 0) claim_out_folder(options.out, "cases.toml", boost::join(cases, "\n"));
    });
    progress::enter_step("golden");
    together([&] {
        for_own_files([&](const Plan& plan, int rank) {
            if (plan.op().splits_golden()) return;
            const Inputs inputs = plan.inputs(options.seed, rank);
            write_rank(options, plan, inputs, rank, plan.expect(inputs, rank));
        });
    });
    for (const Plan& plan : plans) {
        if (!plan.op().splits_golden()) continue;
        const Inputs inputs = plan.inputs(options.seed, 0);
        const Expectations parts = control != nullptr ? compute_split_golden(*control, workers, plan, inputs)
                                                      : plan.op().expect_part(inputs, {}, plan.arithmetic());
        together([&] {
            for (int rank = worker; rank < plan.job_ranks(); rank += workers) {
                write_rank(options, plan, inputs, rank, plan.expect_from(parts, workers, inputs, rank));
            }
        });
    }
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
