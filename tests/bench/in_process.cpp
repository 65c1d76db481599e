// The rows of `make bench` that are one call. Each repetition is one call, so that the best can be taken.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "check/golden.h"
#include "core/huge_pages.h"
#include "core/random.h"
#include "golden/attention.h"
#include "golden/cdist.h"
#include "golden/gradients.h"
#include "kernels/attention.h"
#include "kernels/launch.h"

namespace rankcheck {
namespace {

std::vector<float> drawn(DType type, int64_t count, std::string_view stream) {
    std::vector<double> normal(count);
    Random(1, 0, stream).normal(0, normal);
    std::vector<float> values(count);
    for (int64_t i = 0; i < count; ++i) values[i] = static_cast<float>(round_to(type, normal[i]));
    return values;
}

constexpr int kHeadDim = 128;

constexpr int64_t kHeads = 8;

golden::RowReader drawn_rows(int64_t tokens, std::string_view name) {
    return [values = drawn(DType::Bf16, tokens * kHeads * kHeadDim, name)](int64_t, int64_t token, int64_t head,
                                                                           std::span<float> row) {
        std::copy_n(&values[(token * kHeads + head) * kHeadDim], kHeadDim, row.begin());
    };
}

golden::AttentionProblem drawn_problem(int64_t tokens, bool values_only) {
    return {.dtype = DType::Bf16,
            .q_len = tokens,
            .kv_len = tokens,
            .heads = kHeads,
            .head_dim = kHeadDim,
            .scale = 1 / std::sqrt(kHeadDim),
            .q = drawn_rows(tokens, "q"),
            .k = drawn_rows(tokens, "k"),
            .v = drawn_rows(tokens, "v"),
            .values_only = values_only};
}

void backward_golden(benchmark::State& state) {
    constexpr int64_t kTokens = 2048;
    std::vector<int64_t> rows(kTokens);
    std::iota(rows.begin(), rows.end(), 0);
    const golden::GradientProblem problem{drawn_problem(kTokens, false), drawn_rows(kTokens, "dout"), nullptr, rows,
                                          rows};
    while (state.KeepRunning()) benchmark::DoNotOptimize(golden::attention_gradients(problem));
}
BENCHMARK(backward_golden)->Iterations(1);

void attention_golden(benchmark::State& state) {
    static const golden::AttentionProblem kProblem = drawn_problem(4096, true);
    while (state.KeepRunning()) benchmark::DoNotOptimize(golden::attention(kProblem));
}
BENCHMARK(attention_golden)->Iterations(1);

// From tensors in memory to the verdict on a right output.
void attention_verdict(benchmark::State& state) {
    const Shape shape = {1, 4096, 8, kHeadDim};
    std::map<std::string, Bytes> bytes;
    Tensors inputs;
    for (const char* name : {"q", "k", "v"}) {
        bytes[name] = pack(DType::Bf16, drawn(DType::Bf16, elements(shape), name));
        inputs[name] = {{DType::Bf16, shape, bytes[name].data()}};
    }
    const Case source{.name = "bench", .op = "attention"};
    static const Bytes kOut = [&] {
        const std::vector<double> exact = Golden(source, inputs).of_rank(0).at("out").exact;
        return pack(DType::Bf16, std::vector<float>(exact.begin(), exact.end()));
    }();
    while (state.KeepRunning()) {
        if (Golden(source, inputs).check({{"out", {{DType::Bf16, shape, kOut.data()}}}}).status() != Status::Pass) {
            state.SkipWithError("a right output did not pass");
        }
    }
}
BENCHMARK(attention_verdict)->Iterations(1);

// One rank's golden of a million tokens on eight ranks, with its limits, from inputs that it generates.
void ring_golden(benchmark::State& state) {
    Case source{.name = "bench", .op = "ring_attention"};
    for (const auto& [key, value] : {std::pair{"ranks", 8},
                                     {"seq_len", 1 << 20},
                                     {"heads", 1},
                                     {"head_dim", kHeadDim},
                                     {"distinct_queries", 256}}) {
        source.keys.set(key, Value::of_integer(value));
    }
    while (state.KeepRunning()) benchmark::DoNotOptimize(Golden(plan_in_memory(source, {}), 1, std::vector{3}));
}
BENCHMARK(ring_golden)->Iterations(1);

// Inputs are [token, head, channel] in bf16.
void attention_kernel(benchmark::State& state, int q_len, int kv_len, int heads, int kv_heads, bool causal) {
    // Repeating a stretch of values changes no time, and is much quicker than drawing them all.
    const auto operand = [](int64_t rows, std::string_view name) {
        const Bytes stretch = pack(DType::Bf16, drawn(DType::Bf16, 65521, name));
        Bytes bytes;
        bytes.reserve(rows * kHeadDim * 2 + stretch.size());
        prefer_huge_pages(bytes.data(), bytes.capacity());  // as the CPU device does
        while (std::ssize(bytes) < rows * kHeadDim * 2) bytes.insert(bytes.end(), stretch.begin(), stretch.end());
        return bytes;
    };
    const Bytes q = operand(int64_t{q_len} * heads, "q");
    const Bytes k = operand(int64_t{kv_len} * kv_heads, "k");
    const Bytes v = operand(int64_t{kv_len} * kv_heads, "v");
    Bytes out(q.size());
    const int splits = kernels::splits_for(q_len, kv_len);
    std::vector<float> partials(int64_t{q_len} * heads * splits * (2 + kHeadDim));
    const auto strides = [](int64_t count) { return kernels::HeadStrides{0, count * kHeadDim, kHeadDim}; };
    const kernels::AttentionArgs args{.dtype = DType::Bf16,
                                      .q = q.data(),
                                      .k = k.data(),
                                      .v = v.data(),
                                      .out = out.data(),
                                      .q_strides = strides(heads),
                                      .k_strides = strides(kv_heads),
                                      .v_strides = strides(kv_heads),
                                      .out_strides = strides(heads),
                                      .q_len = q_len,
                                      .kv_len = kv_len,
                                      .heads = heads,
                                      .head_dim = kHeadDim,
                                      .heads_per_kv = heads / kv_heads,
                                      .scale = 1 / std::sqrt(float{kHeadDim}),
                                      .right = causal ? 0 : -1,
                                      .splits = splits,
                                      .partials = partials.data()};
    while (state.KeepRunning()) kernels::launch(cpu_backend(), nullptr, args);
}
BENCHMARK_CAPTURE(attention_kernel, dense, 4096, 4096, 8, 8, false)->Iterations(1);
BENCHMARK_CAPTURE(attention_kernel, causal, 4096, 4096, 8, 8, true)->Iterations(1);
BENCHMARK_CAPTURE(attention_kernel, long_rows, 2048, 75600, 1, 1, false)->Iterations(1);
BENCHMARK_CAPTURE(attention_kernel, decode, 1, 32768, 8, 8, false)->Iterations(1);
BENCHMARK_CAPTURE(attention_kernel, grouped_decode, 1, 32768, 64, 8, false)->Iterations(1);
BENCHMARK_CAPTURE(attention_kernel, decode_in_fours, 1, 32768, 32, 8, false)->Iterations(1);
BENCHMARK_CAPTURE(attention_kernel, tiny, 8, 8, 2, 2, false)->Iterations(1);

void cdist_golden(benchmark::State& state) {
    constexpr int64_t kPoints = 2048;
    constexpr int64_t kDim = 128;
    const std::vector<float> x1 = drawn(DType::Fp32, kPoints * kDim, "x1");
    const std::vector<float> x2 = drawn(DType::Fp32, kPoints * kDim, "x2");
    while (state.KeepRunning()) benchmark::DoNotOptimize(golden::cdist({.dim = kDim, .x1 = x1, .x2 = x2}));
}
BENCHMARK(cdist_golden)->Iterations(1);

}  // namespace
}  // namespace rankcheck
