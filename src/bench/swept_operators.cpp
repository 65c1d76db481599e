#include "bench/swept_operators.h"

#include <algorithm>

#include "job/selection.h"

namespace rankcheck {
namespace {

SweptOperator::Rows matrix_rows(Keys& given, int64_t count, int /*ranks*/) {
    const int64_t hidden = given.integer("hidden", std::clamp<int64_t>(count, 1, 4096), 1);
    return {"bs", hidden, {fmt::format("hidden={}", hidden)}};
}

SweptOperator::Rows shared_rows(Keys& given, int64_t count, int ranks) {
    SweptOperator::Rows rows = matrix_rows(given, count / ranks, ranks);
    rows.multiple = ranks;
    return rows;
}

SweptOperator::Rows exchanged_tokens(Keys& given, int64_t /*count*/, int ranks) {
    return {"shard_len", given.integer("heads", int64_t{2} * ranks, 1) * given.integer("head_dim", 64, 1)};
}

// A whole golden would take far longer than the calls that are timed.
SweptOperator::Rows ring_tokens(Keys& given, int64_t /*count*/, int /*ranks*/) {
    const int64_t heads = given.integer("heads", 8, 1);
    const int64_t dim = given.integer("head_dim", 128, 1);
    Names settings = {fmt::format("heads={}", heads), fmt::format("head_dim={}", dim)};
    if (!given.has("sample_rows") && !given.has("distinct_queries")) settings.emplace_back("sample_rows=64");
    return {"shard_len", given.integer("batch", 1, 1) * heads * dim, settings, 2};
}

Names formats_of(const SweptOperator& op, Keys& given) {
    if (op.plain.empty() || given.has("format") || given.has("quantizer")) return {""};
    if (given.has("ties")) return {"int8", "int4"};
    if (parse_dtype(given.word("scale_type")) == DType::Fp8E4M3) return {"fp4_e2m1"};
    Names formats = {"fp8_e4m3", "fp8_e5m2", "fp4_e2m1"};
    if (parse_dtype(given.word("scale_type")) != DType::Fp8E8M0) formats.insert(formats.begin(), {"int8", "int4"});
    return formats;
}

}  // namespace

const std::vector<SweptOperator>& swept_operators() {
    using enum CollectiveType::Factor;
    // An exchange is two all-to-alls, there and back.
    static const std::vector<SweptOperator> kAll = {
        {.name = "quant_allreduce", .rows = matrix_rows, .sums = true, .factor = Twice, .plain = "all_reduce"},
        {.name = "quant_reduce_scatter", .rows = shared_rows, .sums = true, .factor = Once, .plain = "reduce_scatter"},
        {.name = "quant_allgather", .rows = shared_rows, .factor = Once, .plain = "all_gather"},
        {.name = "allreduce_rmsnorm", .rows = matrix_rows, .default_type = "bfloat16", .sums = true, .factor = Twice},
        {.name = "ulysses_exchange", .rows = exchanged_tokens, .factor = Twice},
        {.name = "ring_attention", .rows = ring_tokens, .default_type = "bfloat16"}};
    return kAll;
}

const SweptOperator& swept_operator(const BenchOptions& options) {
    return *std::ranges::find(swept_operators(), options.name, &SweptOperator::name);
}

Names swept_names() {
    Names names;
    for (const SweptOperator& each : swept_operators()) names.push_back(each.name);
    return names;
}

std::vector<Plan> swept_plans(const BenchOptions& options, int ranks) {
    const SweptOperator& op = swept_operator(options);
    const Value settings = read_settings(options.settings);
    Keys given(settings, "bench");
    for (const char* key : {"dtype", "ranks", "bs", "seq_len", "shard_len", "shards", "shares"}) {
        if (given.has(key)) bad_input("--set {}: bench chooses that from -d, the sizes and the job", key);
    }
    std::vector<Plan> plans;
    for (const DType dtype : options.dtypes) {
        for (const std::string& format : formats_of(op, given)) {
            for (const int64_t size : options.sizes()) {
                const int64_t count = size / size_of(dtype);
                const SweptOperator::Rows rows = op.rows(given, count, ranks);
                const int64_t whole = count / rows.length / rows.multiple * rows.multiple;
                if (whole == 0) continue;
                const Names sized = {"dtype=" + name_of(dtype), fmt::format("{}={}", rows.key, whole)};
                Selection selection{.op = op.name, .settings = concatenated({options.settings, sized, rows.settings})};
                if (!format.empty()) selection.settings.push_back("format=" + format);
                plans.push_back(std::move(plan_cases(selection, ranks).front()));
            }
        }
    }
    if (plans.empty()) {
        bad_input("-e {} is less than one row or token of {}; raise it", options.max_bytes, options.name);
    }
    return plans;
}

}  // namespace rankcheck
