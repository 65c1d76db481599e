// The stage check of an attention call.
#include <algorithm>
#include <map>
#include <tuple>

#include "core/digest.h"
#include "golden/attention.h"
#include "ops/host_copy.h"
#include "ops/query_rows.h"
#include "ops/stage_checks.h"

namespace rankcheck {

namespace {

// The rows of an operand, [batch, tokens, heads, head_dim], without the gaps that its strides leave.
std::vector<float> dense_rows(const std::vector<float>& stored, const kernels::HeadStrides& strides,
                              const Shape& shape) {
    std::vector<float> dense;
    dense.reserve(elements(shape));
    for (int64_t row = 0; row < shape[0] * shape[1] * shape[2]; ++row) {
        const float* first = &stored[strides.at(row / shape[2] / shape[1], row / shape[2] % shape[1], row % shape[2])];
        dense.insert(dense.end(), first, first + shape[3]);
    }
    return dense;
}

golden::RowReader rows_of(const std::vector<float>& stored, const kernels::HeadStrides& strides) {
    return [&stored, &strides](int64_t batch, int64_t token, int64_t head, std::span<float> row) {
        std::copy_n(&stored[strides.at(batch, token, head)], row.size(), row.begin());
    };
}

// Past these sizes a product or a sum may overflow fp32. NaN is past them too.
bool operands_are_tame(const AttentionValues& values) {
    const kernels::AttentionArgs& args = values.args;
    const auto within = [](const std::vector<float>& all, float limit) {
        return std::all_of(all.begin(), all.end(), [limit](float value) { return std::abs(value) <= limit; });
    };
    const Shape kv = {args.batch, args.kv_len, args.kv_head(args.heads - 1) + 1, args.head_dim};
    return within(dense_rows(values.q, args.q_strides, {args.batch, args.q_len, args.heads, args.head_dim}), 0x1p50F) &&
           within(dense_rows(values.k, args.k_strides, kv), 0x1p50F) &&
           within(dense_rows(values.v, args.v_strides, {kv[0], kv[1], kv[2], args.value_dim()}), 0x1p110F);
}

// The case's own sample if it has one. Otherwise all queries, with one golden row for those that are equal and see
// the same keys.
ChosenRows rows_to_check(const AttentionValues& values, const std::vector<int64_t>& sample) {
    const kernels::AttentionArgs& args = values.args;
    ChosenRows chosen{sample, std::vector<int64_t>(args.q_len, -1)};
    for (int64_t row = 0; row < std::ssize(sample); ++row) chosen.row_of[sample[row]] = row;
    if (!sample.empty()) return chosen;
    std::map<std::tuple<uint64_t, int64_t, int64_t>, int64_t> rows;
    for (int query = 0; query < args.q_len; ++query) {
        // A bias may tell any two queries apart.
        uint64_t identity = values.has_bias() ? query : 0;
        for (int row = 0; !values.has_bias() && row < args.batch * args.heads; ++row) {
            const auto q = std::span(values.q).subspan(args.q_strides.at(row / args.heads, query, row % args.heads),
                                                       args.head_dim);
            identity = digest(std::as_bytes(q), identity);
        }
        const Range keys = values.keys_in_sight(query);
        const auto [entry, is_new] = rows.try_emplace({identity, keys.begin, keys.end}, std::ssize(rows));
        if (is_new) chosen.queries.push_back(query);
        chosen.row_of[query] = entry->second;
    }
    return chosen;
}

golden::AttentionProblem problem_of(const AttentionValues& values, const golden::Arithmetic& arithmetic) {
    const kernels::AttentionArgs& args = values.args;
    golden::AttentionProblem problem{
        .dtype = args.dtype,
        .batch = args.batch,
        .q_len = args.q_len,
        .kv_len = args.kv_len,
        .heads = args.heads,
        .head_dim = args.head_dim,
        .v_head_dim = args.v_head_dim,
        .heads_per_kv = args.heads_per_kv,
        .first_head = args.first_head,
        .scale = args.scale,
        .softcap = args.softcap,
        .sinks = values.sinks,
        .arithmetic = arithmetic,
        .q = rows_of(values.q, args.q_strides),
        .k = rows_of(values.k, args.k_strides),
        .v = rows_of(values.v, args.v_strides),
        .span = [&values](int64_t query) { return values.keys_in_sight(static_cast<int>(query)); }};
    if (!values.has_bias()) return problem;
    problem.bias = [&values](int64_t batch, int64_t query, int64_t head, std::span<double> bias) {
        const std::vector<double> own =
            values.bias(static_cast<int>(batch), static_cast<int>(query), static_cast<int>(head));
        std::copy(own.begin(), own.end(), bias.begin());
    };
    return problem;
}

StageStatus check_attention(const kernels::AttentionArgs& args, const StageContext& context) {
    const AttentionValues values(context.memory, args);
    if (!operands_are_tame(values)) return StageStatus::Unchecked;
    const ChosenRows chosen = rows_to_check(values, context.audited_queries);
    Expectation expected = golden::attention(problem_of(values, context.arithmetic).with_queries(chosen.queries));
    chosen.spread_over_queries(expected);
    const std::vector<float> out = dense_rows(values.out, args.out_strides, expected.shape);
    return judge_stage(std::move(expected), out, context.arithmetic);
}

}  // namespace

StageCheck attention_check() {
    return StageCheck(check_attention);
}

}  // namespace rankcheck
