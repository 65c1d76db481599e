#include "bench/timing.h"

#include <chrono>
#include <numeric>
#include <utility>

#include "core/statistics.h"

namespace rankcheck {
namespace {

using Clock = std::chrono::steady_clock;

double microseconds(Clock::duration duration) {
    return std::chrono::duration<double, std::micro>(duration).count();
}

void meet(MPI_Comm group) {
    const progress::Doing waiting(progress::Activity::Exchanging, "a barrier");
    MPI_Barrier(group);
}

}  // namespace

Timing time_calls(const TimedCall& call, const BenchOptions& options, Device& device, MPI_Comm group) {
    const auto back_to_back = [&](int times) {
        device.forget_marks();
        for (int i = 0; i < times; ++i) {
            call.before();
            call.start();
        }
        call.wait();
    };
    back_to_back(options.warm_ups);
    std::vector<double> whole(options.iterations);
    std::vector<double> away(options.iterations);
    meet(group);
    const Clock::time_point began = Clock::now();
    if (call.queues) back_to_back(options.iterations);
    Clock::time_point ended = Clock::now();

    Clock::time_point last = ended;
    for (int i = 0; i < options.iterations; ++i) {
        device.forget_marks();
        call.before();
        away[i] = microseconds(Clock::now() - last);
        call.start();
        call.wait();
        const Clock::time_point now = Clock::now();
        whole[i] = microseconds(now - std::exchange(last, now)) / options.aggregated;
    }
    if (!call.queues) ended = last;
    return {{microseconds(ended - began) / options.iterations / options.aggregated, percentile(whole, 0),
             percentile(whole, 0.5), percentile(whole, 0.99), percentile(whole, 1)},
            percentile(away, 0.5)};
}

PerfHalf half_from(const std::vector<Timing>& timings, const BenchOptions& options, int64_t bytes, double factor) {
    PerfHalf half;
    std::vector<double> means;
    for (const Timing& timing : timings) {
        half.rank_times.push_back(timing.times);
        means.push_back(timing.times.mean);
    }
    switch (options.average) {
        case BenchOptions::Average::Rank0: half.time = means.front(); break;
        case BenchOptions::Average::Min: half.time = percentile(means, 0); break;
        case BenchOptions::Average::Max: half.time = percentile(means, 1); break;
        default: half.time = std::accumulate(means.begin(), means.end(), 0.0) / static_cast<double>(means.size());
    }
    half.alg_bw = bytes > 0 ? static_cast<double>(bytes) / half.time / 1e3 : 0;
    half.bus_bw = half.alg_bw * factor;
    return half;
}

std::vector<int> late_ranks(const std::vector<Timing>& timings) {
    constexpr double kLeastLateUs = 100;
    std::vector<double> away;
    for (const Timing& timing : timings) away.push_back(timing.away_us);
    const double limit = std::max(kLeastLateUs, 5 * percentile(away, 0.5));
    std::vector<int> late;
    for (int rank = 0; rank < std::ssize(timings); ++rank) {
        if (away[rank] > limit && away[rank] > timings[rank].times.p50 / 10) late.push_back(rank);
    }
    return late;
}

}  // namespace rankcheck
