// Attention on one rank, with masks, packed sequences, the variants of its scores, or a KV cache.
#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/attention_axes.h"
#include "ops/attention_sample.h"
#include "ops/declarations.h"
#include "ops/kv_cache.h"
#include "ops/lse.h"
#include "ops/mask.h"
#include "ops/packing.h"
#include "ops/query_rows.h"
#include "ops/scores.h"

namespace rankcheck {
namespace {

class Attention final : public Operator {
  public:
    explicit Attention(const Description& description)
        : axes_(description.keys),
          heads_(Heads::read(description, axes_.names(), 4)),
          scores_(description, heads_.causal, heads_.heads),
          packing_(description.keys) {
        Keys& keys = description.keys;
        const std::vector<golden::CacheStep> steps = read_cache_steps(keys);
        if (!steps.empty() && packing_.packed()) keys.fail("cu_seqlens", "cu_seqlens cannot be combined with steps");
        if (!steps.empty() && axes_.heads_first()) keys.fail("axes", "a KV cache of steps needs axes = \"blhd\"");
        if (!steps.empty() && scores_.sight().top_left) {
            keys.fail("causal_align", "the queries of a step are its newest tokens, so they cannot be top_left");
        }
        read_lengths(description, steps);
        heads_.read_v_dim(description, description.file_shape("v", axes_.names())[3]);
        inputs_ = heads_.inputs(description, {batch_, q_len_}, {batch_, kv_len_});
        mask_ = Mask::read(description, {batch_, heads_.heads, q_len_, kv_len_});
        if (mask_) inputs_.push_back(mask_->input());
        if (mask_ && !steps.empty()) {
            keys.fail("steps", "a mask cannot be combined with steps, since the keys change with each step");
        }
        std::ranges::move(scores_.inputs(kv_len_), std::back_inserter(inputs_));
        if (!steps.empty()) cache_.emplace(steps, batch_, heads_);
        choose_rows(description);
        for (InputSpec& input : std::span(inputs_).first(3)) axes_.arrange(input);
        out_shape_ = inputs_[0].shape;
        out_shape_.back() = heads_.v_dim;
        lse_ = Lse::read(keys, {batch_, heads_.heads, q_len_});
    }

    std::vector<InputSpec> inputs(int /*rank*/) const override { return inputs_; }
    std::vector<OutputSpec> outputs(int /*rank*/) const override {
        std::vector<OutputSpec> specs = {{kMainOutput, out_shape_, heads_.dtype}};
        if (lse_) specs.push_back(lse_->output);
        return specs;
    }
    int64_t golden_bytes() const override { return heads_.golden_bytes(kv_len_); }

    bool has_row_map() const override { return !rows_->all(); }

    Work work(int /*rank*/) const override {
        const double flops =
            heads_.flops(visible_pairs() * static_cast<double>(batch_) * static_cast<double>(heads_.heads));
        const int64_t golden_elements = batch_ * rows_->golden_rows() * heads_.heads * (heads_.v_dim + (lse_ ? 1 : 0));
        return {.flops = flops,
                .golden_flops = flops * static_cast<double>(rows_->golden_rows()) / static_cast<double>(q_len_),
                .golden_values =
                    static_cast<double>(golden_elements + elements(inputs_[1].shape) + elements(inputs_[2].shape)),
                .golden_elements = golden_elements,
                .golden_terms = 4};
    }

    std::vector<BufferSpec> workspace(int /*rank*/) const override {
        std::vector<BufferSpec> specs = cache_ ? cache_->workspace() : std::vector<BufferSpec>{};
        int64_t partials = cache_ ? 0 : partial_bytes(q_len_, kv_len_);
        for (size_t step = 0; cache_ && step < cache_->steps().size(); ++step) {
            partials = std::max(partials, partial_bytes(cache_->steps()[step].append, cache_->length_after(step)));
        }
        specs.push_back({"partials", partials});
        specs.push_back(packing_.workspace());
        return specs;
    }

    void run(Execution& execution) const override {
        kernels::AttentionArgs args = kernel_args(execution);
        const auto attend = [&](int64_t queries) {
            args.q_len = static_cast<int>(queries);
            args.splits = kernels::splits_for(args.q_len, args.kv_len);
            execution.launch("attention", args);
        };
        if (!cache_) return attend(q_len_);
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
        problem.heads_first = axes_.heads_first() && rows_->all();
        const Mask::RowTest is_padding =
            mask_ ? mask_->padding_test(inputs, rank, heads_.dtype, std::bind_front(&Attention::keys_in_sight, this),
                                        q_len_)
                  : nullptr;
        const std::optional<ChosenRows> chosen =
            rows_->all() ? std::nullopt : std::optional(choose_beside(is_padding, inputs.seed()));
        Expectations result = solve(chosen ? problem.with_queries(chosen->queries) : problem, chosen);
        if (is_padding) leave_out_padding(is_padding, result);
        return result;
    }

    std::unique_ptr<RowSample> sample(const Inputs& inputs, int rank, std::span<const int64_t> rows) const override {
        AttentionView view{problem_of(inputs, rank, {}),
                           [this](int64_t row) { return axes_.place(inputs_[0].shape, row); }};
        scores_.describe(view, std::bind_front(&Attention::sequence_of, this));
        if (cache_) view.realigned_span = nullptr;
        if (mask_ && std::exchange(view.only_alibi, false)) view.bias_name = "the mask with ALiBi";
        return sample_attention(std::move(view), rows);
    }

  private:
    void read_lengths(const Description& description, const std::vector<golden::CacheStep>& steps) {
        int64_t queries = packing_.packed() ? packing_.query_offsets().back() : 0;
        for (const golden::CacheStep& step : steps) queries += step.append;
        const int64_t keys = packing_.packed() ? packing_.key_offsets().back() : queries;
        const auto q = description.file_shape("q", axes_.names());
        const size_t tokens = axes_.token_axis();
        batch_ = description.implied_extent("batch", 1, q[0]);
        q_len_ = queries > 0 ? description.implied_extent("q_len", queries, q[tokens])
                             : description.extent("q_len", 80, q[tokens]);
        kv_len_ = description.implied_extent("kv_len", keys != queries ? keys : q_len_,
                                             description.file_shape("k", axes_.names())[tokens]);
        if (queries == 0 || (q_len_ == queries && kv_len_ == keys)) return;
        const bool of_keys = q_len_ == queries && description.keys.has("cu_seqlens_k");
        const char* key = !steps.empty() ? "steps" : of_keys ? "cu_seqlens_k" : "cu_seqlens";
        description.keys.fail(key, "{} covers {} tokens, but q_len is {} and kv_len is {}", key,
                              of_keys ? keys : queries, q_len_, kv_len_);
    }

    golden::AttentionProblem problem_of(const Inputs& inputs, int rank, const golden::Arithmetic& arithmetic) const {
        const auto reader = [&](const InputSpec& spec) {
            return [read = inputs.reader(spec.name, rank), strides = axes_.strides(spec.shape)](
                       int64_t batch, int64_t token, int64_t head, std::span<float> row) {
                read(strides.at(batch, token, head), row);
            };
        };
        golden::AttentionProblem problem = heads_.golden_problem(arithmetic);
        problem.batch = batch_;
        problem.q_len = q_len_;
        problem.kv_len = kv_len_;
        scores_.attach(inputs, rank, problem);
        problem.sinks_in_lse = !lse_ || lse_->with_sinks;
        problem.q = reader(inputs_[0]);
        problem.k = reader(inputs_[1]);
        problem.v = reader(inputs_[2]);
        if (!cache_) problem.span = [this](int64_t query) { return keys_in_sight(query); };
        if (!cache_ && !mask_ && !scores_.has_alibi()) return problem;
        problem.bias = [this, &inputs, rank, slopes = scores_.alibi_slopes(inputs, rank)](
                           int64_t batch, int64_t query, int64_t head, std::span<double> bias) {
            if (cache_) return bias_in_cache(query, slopes.empty() ? 0 : slopes[head], bias);
            if (mask_) mask_->apply(inputs, rank, batch, query, head, bias);
            if (slopes.empty()) return;
            golden::add_alibi(slopes[head], scores_.sight().position(sequence_of(query), query), bias);
        };
        return problem;
    }

    // A sample holds the real rows next to each sequence's padding, and none that is padding in every sequence.
    ChosenRows choose_beside(const Mask::RowTest& is_padding, uint64_t seed) const {
        if (!is_padding) return rows_->choose(seed);
        std::vector<int64_t> edges;
        std::vector<bool> idle(q_len_, true);
        for (int64_t batch = 0; batch < batch_; ++batch) {
            const auto pads = [&](int64_t query) {
                return query >= 0 && query < q_len_ && is_padding(batch, query, 0);
            };
            for (int64_t query = 0; query < q_len_; ++query) {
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
            for (int64_t row = 0; row < batch_ * q_len_ * heads_.heads; ++row) {
                const golden::RowPlace at =
                    name == kMainOutput
                        ? axes_.place(inputs_[0].shape, row)
                        : golden::RowPlace{row / q_len_ / heads_.heads, row % q_len_, row / q_len_ % heads_.heads};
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
            axes_.arrange(golden.out);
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
        QueryRows& rows = rows_.emplace(description, q_len_,
                                        cache_                                ? "steps"
                                        : !scores_.position_matters().empty() ? scores_.position_matters()
                                        : mask_                               ? "a mask"
                                        : packing_.packed()                   ? "cu_seqlens"
                                                                              : "");
        std::vector<int64_t> boundaries = packing_.query_offsets();
        for (size_t step = 0; cache_ && step < cache_->steps().size(); ++step) {
            boundaries.push_back((boundaries.empty() ? 0 : boundaries.back()) + cache_->steps()[step].append);
        }
        rows.set_pieces(boundaries, first_chunk_edge());
        if (rows.distinct() == 0) return;
        inputs_[0].generate = [this, generate = inputs_[0].generate](const Draw& draw, std::span<double> values) {
            generate_by_token(generate, draw, values, heads_.heads * heads_.dim, [&](int64_t token) {
                return Draw{draw.seed, draw.rank, draw.first_rank,
                            token / q_len_ * rows_->distinct() + rows_->distinct_at(draw.seed, token % q_len_)};
            });
        };
    }

    // The first query, other than query 0, that begins a chunk of the first sequence.
    std::vector<int64_t> first_chunk_edge() const {
        const int64_t chunk = scores_.sight().chunk;
        if (chunk == 0) return {};
        const golden::Sequence first = sequence_of(0);
        const int64_t position = scores_.sight().position(first, 0) - first.keys.begin;
        return {position < 0 ? -position : chunk - position % chunk};
    }

    // Of one head, whatever a mask hides. Long cases are estimated from some of their queries.
    double visible_pairs() const {
        double pairs = 0;
        for (size_t step = 0; cache_ && step < cache_->steps().size(); ++step) {
            const auto queries = static_cast<double>(cache_->steps()[step].append);
            pairs +=
                queries * (static_cast<double>(cache_->length_after(step)) - (heads_.causal ? (queries - 1) / 2 : 0));
        }
        const int64_t stride = ceil_div(q_len_, 1 << 14);
        for (int64_t query = 0; !cache_ && query < q_len_; query += stride) {
            pairs += static_cast<double>(keys_in_sight(query).size() * std::min(stride, q_len_ - query));
        }
        return pairs;
    }

    int64_t partial_bytes(int64_t queries, int64_t keys) const {
        const int splits = kernels::splits_for(queries, keys);
        return splits == 1 ? 0
                           : elements({batch_, queries, heads_.heads, splits, 2 + heads_.v_dim, size_of(DType::Fp32)});
    }

    kernels::AttentionArgs kernel_args(Execution& execution) const {
        kernels::AttentionArgs args = heads_.kernel_args();
        args.q = execution.buffer("q");
        args.k = execution.buffer("k");
        args.v = execution.buffer("v");
        args.out = execution.buffer("out");
        args.q_strides = axes_.strides(inputs_[0].shape);
        args.k_strides = axes_.strides(inputs_[1].shape);
        args.v_strides = axes_.strides(inputs_[2].shape);
        args.out_strides = axes_.strides(out_shape_);
        args.batch = static_cast<int>(batch_);
        args.kv_len = static_cast<int>(kv_len_);
        scores_.attach(execution, args);
        args.partials = reinterpret_cast<float*>(execution.buffer("partials"));
        if (mask_) mask_->attach(execution, args);
        if (lse_) lse_->attach(execution, args);
        packing_.attach(execution, args);
        return args;
    }

    golden::Sequence sequence_of(int64_t query) const {
        return golden::sequence_of(query, packing_.query_offsets(), packing_.key_offsets(),
                                   {{0, q_len_}, {0, kv_len_}});
    }

    Range keys_in_sight(int64_t query) const { return scores_.sight().keys_of(sequence_of(query), query); }

    // Positions are those in the cache, where the golden's keys are all the tokens that were ever appended.
    void bias_in_cache(int64_t query, double slope, std::span<double> bias) const {
        const std::vector<int64_t> tokens = golden::cache_seen_by(cache_->steps(), query);
        const int64_t position = std::ranges::find(tokens, query) - tokens.begin();
        std::vector<double> by_slot(tokens.size());
        golden::add_alibi(slope, position, by_slot);
        std::ranges::fill(bias, -HUGE_VAL);
        const Range seen = scores_.sight().within({0, std::ssize(tokens)}, position);
        for (int64_t slot = seen.begin; slot < seen.end; ++slot) bias[tokens[slot]] = by_slot[slot];
    }

    AttentionAxes axes_;
    Heads heads_;
    Scores scores_;
    Packing packing_;
    int64_t batch_ = 0;
    int64_t q_len_ = 0;
    int64_t kv_len_ = 0;
    std::vector<InputSpec> inputs_;
    Shape out_shape_;
    std::optional<Mask> mask_;
    std::optional<KvCache> cache_;
    std::optional<QueryRows> rows_;
    std::optional<Lse> lse_;
};

}  // namespace

OperatorType attention_type() {
    const std::vector<KeyHelp> keys = concatenated<KeyHelp>(
        {{{"batch", "sequences of the same length"}, {"q_len", "queries"}, {"kv_len", "keys (default: q_len)"}},
         Heads::keys(),
         {KeyHelp{"v_head_dim", "of v and the output (default: head_dim)"}},
         Scores::keys(),
         Packing::keys(),
         {{"steps", "a KV cache: [{append, remove, keep = [[begin, length]]}]"},
          {"mask", "generate a mask: none, float, int or bool"},
          {"mask_shape", "of that mask (default: [q_len, kv_len])"},
          {"mask_dtype", "the type of a float mask: dtype (default) or fp32"},
          {"axes", "blhd: [batch, tokens, heads, head_dim]; or bhsd, with heads before tokens"}},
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
