#include "ops/dense_attention.h"

#include <algorithm>

#include "ops/kv_cache.h"

namespace rankcheck {

DenseAttention::DenseAttention(const Description& description)
    : axes(description.keys),
      heads(Heads::read(description, axes.names(), 4)),
      scores(description, heads.causal, heads.heads),
      packing(description.keys),
      steps(read_cache_steps(description.keys)) {
    const Keys& given = description.keys;
    if (!steps.empty() && packing.packed()) given.fail("cu_seqlens", "cu_seqlens cannot be combined with steps");
    if (!steps.empty() && axes.heads_first()) given.fail("axes", "a KV cache of steps needs axes = \"blhd\"");
    if (!steps.empty() && scores.sight().top_left) {
        given.fail("causal_align", "the queries of a step are its newest tokens, so they cannot be top_left");
    }
    read_lengths(description);
    heads.read_v_dim(description, description.file_shape("v", axes.names())[3]);
    inputs = heads.inputs(description, {batch, q_len}, {batch, kv_len});
    mask = Mask::read(description, {batch, heads.heads, q_len, kv_len});
    if (mask) inputs.push_back(mask->input());
    if (mask && !steps.empty()) {
        given.fail("steps", "a mask cannot be combined with steps, since the keys change with each step");
    }
    std::ranges::move(scores.inputs(kv_len), std::back_inserter(inputs));
}

std::vector<KeyHelp> DenseAttention::keys() {
    return concatenated<KeyHelp>(
        {{{"batch", "sequences of the same length"}, {"q_len", "queries"}, {"kv_len", "keys (default: q_len)"}},
         Heads::keys(),
         {Heads::v_dim_key()},
         Scores::keys(),
         Packing::keys(),
         {{"mask", "generate a mask: none, float, int or bool"},
          {"mask_shape", "of that mask (default: [q_len, kv_len])"},
          {"mask_dtype", "the type of a float mask: dtype (default) or fp32"},
          {"axes", "blhd: [batch, tokens, heads, head_dim]; or bhsd, with heads before tokens"}}});
}

void DenseAttention::read_lengths(const Description& description) {
    int64_t queries = packing.packed() ? packing.query_offsets().back() : 0;
    for (const golden::CacheStep& step : steps) queries += step.append;
    const int64_t all_keys = packing.packed() ? packing.key_offsets().back() : queries;
    const auto q = description.file_shape("q", axes.names());
    const size_t tokens = axes.token_axis();
    batch = description.implied_extent("batch", 1, q[0]);
    q_len = queries > 0 ? description.implied_extent("q_len", queries, q[tokens])
                        : description.extent("q_len", 80, q[tokens]);
    kv_len = description.implied_extent("kv_len", all_keys != queries ? all_keys : q_len,
                                        description.file_shape("k", axes.names())[tokens]);
    if (queries == 0 || (q_len == queries && kv_len == all_keys)) return;
    const bool of_keys = q_len == queries && description.keys.has("cu_seqlens_k");
    const char* key = !steps.empty() ? "steps" : of_keys ? "cu_seqlens_k" : "cu_seqlens";
    description.keys.fail(key, "{} covers {} tokens, but q_len is {} and kv_len is {}", key,
                          of_keys ? all_keys : queries, q_len, kv_len);
}

void DenseAttention::arrange_inputs() {
    for (InputSpec& input : std::span(inputs).first(3)) axes.arrange(input);
}

Shape DenseAttention::out_shape() const {
    Shape shape = inputs[0].shape;
    shape.back() = heads.v_dim;
    return shape;
}

golden::Sequence DenseAttention::sequence_of(int64_t query) const {
    return golden::sequence_of(query, packing.query_offsets(), packing.key_offsets(), {{0, q_len}, {0, kv_len}});
}

double DenseAttention::visible_pairs() const {
    return estimate_pairs(q_len, std::bind_front(&DenseAttention::keys_in_sight, this));
}

golden::RowReader DenseAttention::reader(const Inputs& given, std::string_view name, int rank) const {
    return [read = given.reader(name, rank), strides = axes.strides(given.spec(name, rank).shape)](
               int64_t entry, int64_t token, int64_t head, std::span<float> row) {
        read(strides.at(entry, token, head), row);
    };
}

golden::BiasPartReader DenseAttention::bias(const Inputs& given, int rank) const {
    if (!mask && !scores.has_alibi()) return nullptr;
    return [this, &given, rank, slopes = scores.alibi_slopes(given, rank)](int64_t entry, int64_t query, int64_t head,
                                                                           int64_t first_key, std::span<double> part) {
        if (mask) mask->apply(given, rank, entry, query, head, first_key, part);
        if (slopes.empty()) return;
        golden::add_alibi(slopes[head], scores.sight().position(sequence_of(query), query) - first_key, part);
    };
}

golden::AttentionProblem DenseAttention::problem(const Inputs& given, int rank,
                                                 const golden::Arithmetic& arithmetic) const {
    golden::AttentionProblem result = heads.golden_problem(arithmetic);
    result.batch = batch;
    result.q_len = q_len;
    result.kv_len = kv_len;
    scores.attach(given, rank, result);
    result.q = reader(given, "q", rank);
    result.k = reader(given, "k", rank);
    result.v = reader(given, "v", rank);
    result.span = std::bind_front(&DenseAttention::keys_in_sight, this);
    result.bias = golden::of_whole_rows(bias(given, rank));
    return result;
}

kernels::AttentionArgs DenseAttention::kernel_args(Execution& execution) const {
    kernels::AttentionArgs args = heads.kernel_args();
    args.q = execution.buffer("q");
    args.k = execution.buffer("k");
    args.v = execution.buffer("v");
    args.out = execution.buffer("out");
    args.q_strides = axes.strides(inputs[0].shape);
    args.k_strides = axes.strides(inputs[1].shape);
    args.v_strides = axes.strides(inputs[2].shape);
    args.out_strides = axes.strides(out_shape());
    args.batch = static_cast<int>(batch);
    args.q_len = static_cast<int>(q_len);
    args.kv_len = static_cast<int>(kv_len);
    scores.attach(execution, args);
    if (mask) mask->attach(execution, args);
    packing.attach(execution, args);
    return args;
}

}  // namespace rankcheck
