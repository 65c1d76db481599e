// The sweep of an operator. Each size is a case, judged as `run` judges it.
#include <algorithm>
#include <boost/algorithm/string/replace.hpp>

#include "bench/measure.h"
#include "bench/sweep.h"
#include "bench/swept_operators.h"
#include "trial/case_run.h"

namespace rankcheck {
namespace {

class OperatorSweep {
  public:
    explicit OperatorSweep(const Bench& bench)
        : bench_(bench), options_(bench.options), control_(bench.control), op_(swept_operator(options_)) {}

    void measure(const Plan& plan) {
        const int64_t given = elements(plan.op().inputs(control_.rank()).front().shape);
        const int64_t count =
            op_.plain.empty() ? given : std::max(given, elements(plan.outputs(control_.rank()).front().shape));
        PerfRow row{.size = count * size_of(plan.dtype()),
                    .count = count,
                    .type = bench_name(plan.dtype()),
                    .redop = !op_.sums                                   ? "none"
                             : plan.resolved().find("reduce") != nullptr ? plan.resolved().find("reduce")->text
                                                                         : "sum",
                    .root = -1,
                    .format = plan.format(),
                    .plain = boost::replace_all_copy(op_.plain, "_", "-")};
        bench_.begin_row(fmt::format("{} of {} bytes of {}", options_.name, row.size, row.type));
        const Timed own = time_operator(plan, row.size);
        const std::vector<Timing> timings = bench_.gather(own.timing);
        const double factor = op_.factor ? bus_factor(*op_.factor, control_.size())
                                         : control_.largest({own.bytes_sent})[0] / static_cast<double>(row.size);
        if (!timings.empty()) {
            row.out_of_place = half_from(timings, options_, row.size, factor);
            if (const double flops = mean_flops(plan); flops > 0) row.tflops = flops / row.out_of_place->time / 1e6;
        }
        if (!op_.plain.empty()) {
            const double plain = plain_time(plan.dtype(), count);
            if (row.out_of_place) row.speed_up = plain / row.out_of_place->time;
        }
        const std::vector<Suspect> suspects = check(plan, row);
        bench_.record([&](SweepRecorder& recorder) { recorder.add(row, suspects, late_ranks(timings)); });
    }

  private:
    struct Timed {
        Timing timing;
        double bytes_sent = 0;
    };

    static double mean_flops(const Plan& plan) {
        double all = 0;
        for (int rank = 0; rank < plan.ranks(); ++rank) all += plan.op().work(rank).flops;
        return all / plan.ranks();
    }

    Timed time_operator(const Plan& plan, int64_t bytes) const {
        progress::enter_step("timing");
        Device& device = bench_.machine.device();
        Transport& transport = bench_.machine.transport(plan.ranks());
        MPI_Comm group = control_.group(plan.ranks());
        std::optional<Trial> trial;
        control_.together([&] {
            const Inputs inputs = plan.inputs(options_.seed, control_.rank());
            trial.emplace(plan, plan.op(), inputs_to_upload(inputs, control_.rank()), device, transport);
        });
        const auto start = [&] {
            for (int i = 0; i < options_.aggregated; ++i) trial->queue_unrecorded();
        };
        Timed own;
        control_.together_talking([&] {
            if (!op_.factor) trial->run();
            own.bytes_sent = static_cast<double>(trial->recorder().bytes_sent());
            own.timing = time_calls({[&] { bench_.fault.before_call(bytes); }, start, [&] { transport.wait(); },
                                     !device.backend().host_memory},
                                    options_, device, group);
        });
        return own;
    }

    // The time of the library's own collective in the same type, measured once for all formats. Over MPI it uses host
    // memory.
    double plain_time(DType dtype, int64_t count) {
        const auto [entry, is_new] = plain_times_.try_emplace({dtype, count}, 0);
        if (!is_new) return entry->second;
        BenchOptions plain = options_;
        plain.type = &*std::ranges::find(collective_types(), op_.plain, &CollectiveType::name);
        plain.checks = 0;
        const std::unique_ptr<Collectives> collectives = bench_.machine.collectives();
        const std::unique_ptr<Device> host = cpu_backend().open(0);
        MPI_Comm group = control_.group(control_.size());
        Measured own;
        control_.together_talking([&] {
            const BenchBuffers buffers(collectives->queues() ? bench_.machine.device() : *host, count * size_of(dtype),
                                       false);
            PlantedFault none;
            own = measure_collective({plain, buffers, *collectives, group, control_.rank(), control_.size(), none},
                                     {.kind = plain.type->kind,
                                      .dtype = dtype,
                                      .count = plain.type->count_for(count * size_of(dtype), dtype, control_.size())},
                                     options_.seed);
        });
        // A user would choose the faster of out of place and in place, so that one is the baseline.
        std::array<double, 2> times{};
        for (size_t half = 0; half < times.size(); ++half) {
            const std::vector<Timing> timings = bench_.gather(own.halves[half].timing);
            if (!timings.empty()) times[half] = half_from(timings, options_, 0, 1).time;
        }
        return entry->second = std::min(times[0], times[1]);
    }

    std::vector<Suspect> check(const Plan& plan, PerfRow& row) const {
        for (int round = 0; round < options_.checks; ++round) {
            const CaseRun run(control_, bench_.machine.device(), bench_.machine.transport(plan.ranks()), plan,
                              plan.op(), {.seed = options_.seed + round, .injection = bench_.fault.in_operator()});
            bench_.fault.note_applied(run.fault_applied());
            if (row.out_of_place) note_verdict(run.result(), row);
            if (!run.passed()) return run.result().suspects;
        }
        return {};
    }

    static void note_verdict(const CaseResult& result, PerfRow& row) {
        PerfHalf& half = *row.out_of_place;
        half.wrong = 0;
        for (const RankResult& each : result.rows) {
            if (!row.format.empty()) row.rel_l2 = std::max(row.rel_l2.value_or(0), each.verdict.metrics.rel_l2);
            if (each.verdict.status == Status::Pass) continue;
            const FirstWrong& first = each.verdict.first_wrong;
            half.wrong_data.push_back(
                {each.rank, std::max<int64_t>(1, first.count), first.index, first.actual, first.golden});
            *half.wrong += half.wrong_data.back().count;
        }
    }

    const Bench& bench_;
    const BenchOptions& options_;
    Control& control_;
    const SweptOperator& op_;
    std::map<std::pair<DType, int64_t>, double> plain_times_;
};

}  // namespace

void check_operator_sweep(const BenchOptions& options, Machine& machine, Control& control) {
    std::vector<Plan> plans;
    control.together([&] { plans = swept_plans(options, control.size()); });
    machine.check_memory(plans, true);
}

void sweep_operator(const Bench& bench) {
    OperatorSweep sweep(bench);
    for (const Plan& plan : swept_plans(bench.options, bench.control.size())) sweep.measure(plan);
}

}  // namespace rankcheck
