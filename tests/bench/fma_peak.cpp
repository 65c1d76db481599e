// The most that this process's cores can do: fused multiply-adds on registers, in the widest vectors.
#include <benchmark/benchmark.h>

#include <cstdint>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tests/bench/fma_peak.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which reads this file again for each target.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rankcheck::peak::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Returns the floating-point operations done.
template <class Real>
double multiply_and_add() {
    constexpr int64_t kSteps = 4'000'000;
    constexpr int kChains = 12;  // more than latency times pipes, and fewer than the registers
    const hn::ScalableTag<Real> tag;
    volatile Real unknown = 0.5;
    const auto half = hn::Set(tag, Real{unknown});
    hn::Vec<decltype(tag)> chains[kChains];
#pragma GCC unroll 16
    for (auto& chain : chains) chain = hn::Set(tag, Real{unknown});
    for (int64_t step = 0; step < kSteps; ++step) {
#pragma GCC unroll 16
        for (auto& chain : chains) chain = hn::MulAdd(chain, half, half);
    }
    auto total = hn::Zero(tag);
#pragma GCC unroll 16
    for (const auto& chain : chains) total = hn::Add(total, chain);
    unknown = hn::GetLane(hn::SumOfLanes(tag, total));
    return 2.0 * kSteps * kChains * static_cast<double>(hn::Lanes(tag));
}

double spin(bool fp64) {
    return fp64 ? multiply_and_add<double>() : multiply_and_add<float>();
}

}  // namespace
}  // namespace rankcheck::peak::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankcheck::peak {
namespace {

HWY_EXPORT(spin);

void fma_peak(benchmark::State& state, bool fp64) {
    double flop = 0;
    while (state.KeepRunning()) {
#pragma omp parallel reduction(+ : flop)
        flop += HWY_DYNAMIC_DISPATCH(spin)(fp64);
    }
    state.counters["flop"] = flop;
    const int64_t targets = hwy::SupportedTargets() & HWY_TARGETS;
    state.SetLabel(hwy::TargetName(targets & -targets));
}
BENCHMARK_CAPTURE(fma_peak, fp64, true)->Iterations(1);
BENCHMARK_CAPTURE(fma_peak, fp32, false)->Iterations(1);

}  // namespace
}  // namespace rankcheck::peak
#endif
