// Attention on one rank, with masks, packed sequences, the variants of its scores, or a KV cache.
#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/attention_sample.h"
#include "ops/declarations.h"
#include "ops/dense_attention.h"
#include "ops/kv_cache.h"
#include "ops/lse.h"
#include "ops/query_rows.h"

namespace rankcheck {
namespace {

class Attention final : public Operator {
  public:
    explicit Attention(const Description& description) : dense_(description) {
        if (!dense_.steps.empty()) cache_.emplace(dense_.steps, dense_.batch, dense_.heads);
        choose_rows(description);
        dense_.arrange_inputs();
        lse_ = Lse::read(description.keys, dense_.lse_shape());
    }

    std::vector<InputSpec> inputs(int /*rank*/) const override { return dense_.inputs; }
    std::vector<OutputSpec> outputs(int /*rank*/) const override {
        std::vector<OutputSpec> specs = {{kMainOutput, dense_.out_shape(), dense_.heads.dtype}};
        if (lse_) specs.push_back(lse_->output);
        return specs;
    }
    int64_t golden_bytes() const override { return dense_.heads.golden_bytes(dense_.kv_len); }

    bool has_row_map() const override { return !rows_->all(); }

    Work work(int /*rank*/) const override {
        const double flops = dense_.heads.flops(visible_pairs() * static_cast<double>(dense_.batch) *
                                                static_cast<double>(dense_.heads.heads));
        const int64_t golden_elements =
            dense_.batch * rows_->golden_rows() * dense_.heads.heads * (dense_.heads.v_dim + (lse_ ? 1 : 0));
        return {.flops = flops,
                .golden_flops = flops * static_cast<double>(rows_->golden_rows()) / static_cast<double>(dense_.q_len),
                .golden_values = static_cast<double>(golden_elements + elements(dense_.inputs[1].shape) +
                                                     elements(dense_.inputs[2].shape)),
                .golden_elements = golden_elements,
                .golden_terms = 4};
    }

    std::vector<BufferSpec> workspace(int /*rank*/) const override {
        std::vector<BufferSpec> specs = cache_ ? cache_->workspace() : std::vector<BufferSpec>{};
        int64_t partials = cache_ ? 0 : partial_bytes(dense_.q_len, dense_.kv_len);
        for (size_t step = 0; cache_ && step < cache_->steps().size(); ++step) {
            partials = std::max(partials, partial_bytes(cache_->steps()[step].append, cache_->length_after(step)));
        }
        specs.push_back({"partials", partials});
        specs.push_back(dense_.packing.workspace());
        return specs;
    }

    void run(Execution& execution) const override {
        kernels::AttentionArgs args = dense_.kernel_args(execution);
        args.partials = execution.floats("partials");
        if (lse_) lse_->attach(execution, args);
        const auto attend = [&](int64_t queries) {
            args.q_len = static_cast<int>(queries);
            args.splits = kernels::splits_for(args.q_len, args.kv_len);
            execution.launch("attention", args);
        };
        if (!cache_) return attend(dense_.q_len);
        for (size_t step = 0; step < cache_->steps().size(); ++step) {
            cache_->advance(execution, step, args);
            const int64_t queries = cache_->steps()[step].append;
            if (queries > 0) attend(queries);
            args.q += queries * args.q_strides.token * size_of(args.dtype);
            args.out += queries * args.out_strides.token * size_of(args.dtype);
            if (lse_) args.lse += queries * args.lse_strides.token;
        }
    }

    Expectations expect(const Inputs& inputs, int rank, const golden::Arithmetic& arithmetic) const override {
        golden::AttentionProblem problem = problem_of(inputs, rank, arithmetic);
        problem.heads_first = dense_.axes.heads_first() && rows_->all();
        const Mask::RowTest is_padding =
            dense_.mask
                ? dense_.mask->padding_test(inputs, rank, dense_.heads.dtype,
                                            std::bind_front(&DenseAttention::keys_in_sight, &dense_), dense_.q_len)
                : nullptr;
        const std::optional<ChosenRows> chosen =
            rows_->all() ? std::nullopt : std::optional(choose_beside(is_padding, inputs.seed()));
        Expectations result = solve(chosen ? problem.with_queries(chosen->queries) : problem, chosen);
        if (is_padding) leave_out_padding(is_padding, result);
        return result;
    }

    std::unique_ptr<RowSample> sample(const Inputs& inputs, int rank, std::span<const int64_t> rows) const override {
        AttentionView view{problem_of(inputs, rank, {}),
                           [this](int64_t row) { return dense_.axes.place(dense_.inputs[0].shape, row); }};
        dense_.scores.describe(view, std::bind_front(&DenseAttention::sequence_of, &dense_));
        if (cache_) view.realigned_span = nullptr;
        if (dense_.mask && std::exchange(view.only_alibi, false)) view.bias_name = "the mask with ALiBi";
        return sample_attention(std::move(view), rows);
    }

  private:
    golden::AttentionProblem problem_of(const Inputs& inputs, int rank, const golden::Arithmetic& arithmetic) const {
        golden::AttentionProblem problem = dense_.problem(inputs, rank, arithmetic);
        problem.sinks_in_lse = !lse_ || lse_->with_sinks;
        if (!cache_) return problem;
        problem.span = nullptr;
        problem.bias = [this, slopes = dense_.scores.alibi_slopes(inputs, rank)](int64_t, int64_t query, int64_t head,
                                                                                 std::span<double> bias) {
            bias_in_cache(query, slopes.empty() ? 0 : slopes[head], bias);
        };
        return problem;
    }

    // A sample holds the real rows next to each sequence's padding, and none that is padding in every sequence.
    ChosenRows choose_beside(const Mask::RowTest& is_padding, uint64_t seed) const {
        if (!is_padding) return rows_->choose(seed);
        std::vector<int64_t> edges;
        std::vector<bool> idle(dense_.q_len, true);
        for (int64_t batch = 0; batch < dense_.batch; ++batch) {
            const auto pads = [&](int64_t query) {
                return query >= 0 && query < dense_.q_len && is_padding(batch, query, 0);
            };
            for (int64_t query = 0; query < dense_.q_len; ++query) {
                if (pads(query)) continue;
                idle[query] = false;
                if (pads(query - 1) || pads(query + 1)) edges.push_back(query);
            }
        }
        return rows_->choose(seed, edges, idle);
    }

    // A model never reads the rows of its padding, and kernels differ in what they write there.
    void leave_out_padding(const Mask::RowTest& is_padding, Expectations& golden) const {
        for (auto& [name, expectation] : golden) {
            for (int64_t row = 0; row < dense_.batch * dense_.q_len * dense_.heads.heads; ++row) {
                const golden::RowPlace at =
                    name == kMainOutput ? dense_.axes.place(dense_.inputs[0].shape, row)
                                        : golden::RowPlace{row / dense_.q_len / dense_.heads.heads, row % dense_.q_len,
                                                           row / dense_.q_len % dense_.heads.heads};
                if (!is_padding(at.batch, at.query, at.head)) continue;
                if (expectation.row_width != expectation.row_length) expectation.map_single_rows();
                expectation.row_of[row] = -1;
            }
        }
    }

    Expectations solve(const golden::AttentionProblem& problem, const std::optional<ChosenRows>& chosen) const {
        golden::AttentionGolden golden =
            lse_ ? golden::attention_with_lse(problem) : golden::AttentionGolden{.out = golden::attention(problem)};
        if (chosen) {
            chosen->spread_over_queries(golden.out);
            dense_.axes.arrange(golden.out);
        }
        Expectations result(std::move(golden.out));
        if (lse_) {
            lse_->restate(golden.lse);
            result[lse_->output.name] =
                chosen ? lse_by_head(std::move(golden.lse), *chosen) : lse_by_head(std::move(golden.lse));
        }
        return result;
    }

    void choose_rows(const Description& description) {
        QueryRows& rows = rows_.emplace(description, dense_.q_len,
                                        cache_                                      ? "steps"
                                        : !dense_.scores.position_matters().empty() ? dense_.scores.position_matters()
                                        : dense_.mask                               ? "a mask"
                                        : dense_.packing.packed()                   ? "cu_seqlens"
                                                                                    : "");
        std::vector<int64_t> boundaries = dense_.packing.query_offsets();
        for (size_t step = 0; cache_ && step < cache_->steps().size(); ++step) {
            boundaries.push_back((boundaries.empty() ? 0 : boundaries.back()) + cache_->steps()[step].append);
        }
        rows.set_pieces(boundaries, first_chunk_edge());
        if (rows.distinct() == 0) return;
        dense_.inputs[0].generate = [this, generate = dense_.inputs[0].generate](const Draw& draw,
                                                                                 std::span<double> values) {
            generate_by_token(generate, draw, values, dense_.heads.heads * dense_.heads.dim, [&](int64_t token) {
                return Draw{
                    draw.seed, draw.rank, draw.first_rank,
                    token / dense_.q_len * rows_->distinct() + rows_->distinct_at(draw.seed, token % dense_.q_len)};
            });
        };
    }

    // The first query, other than query 0, that begins a chunk of the first sequence.
    std::vector<int64_t> first_chunk_edge() const {
        const int64_t chunk = dense_.scores.sight().chunk;
        if (chunk == 0) return {};
        const golden::Sequence first = dense_.sequence_of(0);
        const int64_t position = dense_.scores.sight().position(first, 0) - first.keys.begin;
        return {position < 0 ? -position : chunk - position % chunk};
    }

    // Of one head, whatever a mask hides.
    double visible_pairs() const {
        double pairs = 0;
        for (size_t step = 0; cache_ && step < cache_->steps().size(); ++step) {
            const auto queries = static_cast<double>(cache_->steps()[step].append);
            pairs += queries *
                     (static_cast<double>(cache_->length_after(step)) - (dense_.heads.causal ? (queries - 1) / 2 : 0));
        }
        return cache_ ? pairs : dense_.visible_pairs();
    }

    int64_t partial_bytes(int64_t queries, int64_t keys) const {
        const int splits = kernels::splits_for(queries, keys);
        return splits == 1 ? 0
                           : elements({dense_.batch, queries, dense_.heads.heads, splits, 2 + dense_.heads.v_dim,
                                       size_of(DType::Fp32)});
    }

    // Positions are those in the cache, where the golden's keys are all the tokens that were ever appended.
    void bias_in_cache(int64_t query, double slope, std::span<double> bias) const {
        const std::vector<int64_t> tokens = golden::cache_seen_by(cache_->steps(), query);
        const int64_t position = std::ranges::find(tokens, query) - tokens.begin();
        std::vector<double> by_slot(tokens.size());
        golden::add_alibi(slope, position, by_slot);
        std::ranges::fill(bias, -HUGE_VAL);
        const Range seen = dense_.scores.sight().within({0, std::ssize(tokens)}, position);
        for (int64_t slot = seen.begin; slot < seen.end; ++slot) bias[tokens[slot]] = by_slot[slot];
    }

    DenseAttention dense_;
    std::optional<KvCache> cache_;
    std::optional<QueryRows> rows_;
    std::optional<Lse> lse_;
};

}  // namespace

OperatorType attention_type() {
    const std::vector<KeyHelp> keys =
        concatenated<KeyHelp>({DenseAttention::keys(),
                               {KeyHelp{"steps", "a KV cache: [{append, remove, keep = [[begin, length]]}]"}},
                               Lse::keys("[batch, heads, q_len]"),
                               QueryRows::keys()});
    return {.name = "attention",
            .summary = "softmax attention on each rank: prefill, decode and KV cache",
            .keys = keys,
            .opt_in_keys = {"axes", "mask_dtype", "v_head_dim", "causal_align", "chunk", "cu_seqlens_k", "sinks",
                            "alibi_slopes", "lse_base", "lse_empty", "lse_sinks"},
            .tensor_keys = {"v_head_dim", "sinks", "alibi_slopes", "batch", "q_len", "kv_len", "heads", "kv_heads",
                            "head_dim", "mask", "mask_shape", "mask_dtype", "distinct_queries", "sample_rows"},
            .inputs = {"q", "k", "v"},
            .optional_inputs = concatenated<std::string>({{"mask"}, Scores::input_names()}),
            .arithmetic = attention_arithmetic_keys(),
            .make = make_operator<Attention>,
            .probe = Heads::probe,
            .faults = concatenated({copy_faults(), attention_faults(), score_faults(), lse_faults()}),
            .baseline = narrow_attention(),
            .model = attention_model};
}

}  // namespace rankcheck
