// Attention on one rank, with masks, packed sequences, windows, a soft cap or a KV cache.
#include <algorithm>
#include <cmath>

#include "ops/attention_axes.h"
#include "ops/attention_sample.h"
#include "ops/declarations.h"
#include "ops/kv_cache.h"
#include "ops/lse.h"
#include "ops/mask.h"
#include "ops/query_rows.h"

namespace rankcheck {
namespace {

std::vector<int64_t> read_cu_seqlens(Keys& keys) {
    std::vector<int64_t> offsets = keys.integers("cu_seqlens", 0).value_or(std::vector<int64_t>{});
    if (!keys.has("cu_seqlens")) return offsets;
    if (!std::is_sorted(offsets.begin(), offsets.end())) {
        keys.fail("cu_seqlens", "cu_seqlens must not decrease, but is {}", to_string(offsets));
    }
    if (offsets.size() < 2 || offsets.front() != 0 || offsets.back() == 0) {
        keys.fail("cu_seqlens", "cu_seqlens must run from 0 to the number of tokens, but is {}", to_string(offsets));
    }
    return offsets;
}

golden::Sight read_sight(Keys& keys, bool causal) {
    const std::vector<int64_t> window = keys.integers("window", -1).value_or(std::vector<int64_t>{-1, -1});
    if (window.size() != 2) keys.fail("window", "window must be [left, right], with -1 for no limit");
    return {causal, window[0], window[1]};
}

double read_softcap(Keys& keys) {
    const double softcap = keys.real("softcap", 0);
    if (softcap != 0 && !(softcap > 1e-30 && softcap < 1e30)) {
        keys.fail("softcap", "softcap must be positive and finite, or 0 for none, not {}", softcap);
    }
    return softcap;
}

class Attention final : public Operator {
  public:
    explicit Attention(const Description& description)
        : axes_(description.keys),
          heads_(Heads::read(description, axes_.names(), 4)),
          sight_(read_sight(description.keys, heads_.causal)),
          softcap_(read_softcap(description.keys)),
          cu_seqlens_(read_cu_seqlens(description.keys)) {
        Keys& keys = description.keys;
        const std::vector<golden::CacheStep> steps = read_cache_steps(keys);
        int64_t implied = cu_seqlens_.empty() ? 0 : cu_seqlens_.back();
        for (const golden::CacheStep& step : steps) implied += step.append;
        if (!steps.empty() && !cu_seqlens_.empty()) keys.fail("cu_seqlens", "cu_seqlens cannot be combined with steps");

        if (!steps.empty() && axes_.heads_first()) keys.fail("axes", "a KV cache of steps needs axes = \"blhd\"");

        const auto q = description.file_shape("q", axes_.names());
        const size_t tokens = axes_.token_axis();
        batch_ = description.implied_extent("batch", 1, q[0]);
        q_len_ = implied > 0 ? description.implied_extent("q_len", implied, q[tokens])
                             : description.extent("q_len", 80, q[tokens]);
        kv_len_ = description.implied_extent("kv_len", q_len_, description.file_shape("k", axes_.names())[tokens]);
        if (implied > 0 && (q_len_ != implied || kv_len_ != implied)) {
            const char* key = steps.empty() ? "cu_seqlens" : "steps";
            keys.fail(key, "{} covers {} tokens, but q_len is {} and kv_len is {}", key, implied, q_len_, kv_len_);
        }
        inputs_ = heads_.inputs(description, {batch_, q_len_}, {batch_, kv_len_});
        mask_ = Mask::read(description, {batch_, heads_.heads, q_len_, kv_len_});
        if (mask_) inputs_.push_back(mask_->input());
        if (mask_ && !steps.empty()) {
            keys.fail("steps", "a mask cannot be combined with steps, since the keys change with each step");
        }
        if (!steps.empty()) cache_.emplace(steps, batch_, heads_);
        choose_rows(description);
        for (InputSpec& input : std::span(inputs_).first(3)) axes_.arrange(input);
        if (wants_lse(keys)) lse_ = lse_output(batch_, heads_.heads, q_len_);
    }

    std::vector<InputSpec> inputs(int /*rank*/) const override { return inputs_; }
    std::vector<OutputSpec> outputs(int /*rank*/) const override {
        std::vector<OutputSpec> specs = {{kMainOutput, inputs_[0].shape, heads_.dtype}};
        if (lse_) specs.push_back(*lse_);
        return specs;
    }
    int64_t golden_bytes() const override { return heads_.golden_bytes(kv_len_); }

    bool has_row_map() const override { return !rows_->all(); }

    Work work(int /*rank*/) const override {
        const double flops =
            heads_.flops(visible_pairs() * static_cast<double>(batch_) * static_cast<double>(heads_.heads));
        const int64_t golden_elements = batch_ * rows_->golden_rows() * heads_.heads * (heads_.dim + (lse_ ? 1 : 0));
        return {.flops = flops,
                .golden_flops = flops * static_cast<double>(rows_->golden_rows()) / static_cast<double>(q_len_),
                .golden_values = static_cast<double>(golden_elements + 2 * elements(inputs_[1].shape)),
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
        Bytes offsets(cu_seqlens_.size() * sizeof(int32_t));
        for (int64_t i = 0; i < std::ssize(cu_seqlens_); ++i) {
            store(DType::Int32, offsets.data(), i, static_cast<double>(cu_seqlens_[i]));
        }
        specs.push_back({"cu_seqlens", std::ssize(offsets), offsets});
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
            args.out += queries * args.q_strides.token * size_of(args.dtype);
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
        if (cu_seqlens_.empty() && !cache_) {
            view.top_left_span = [this](int64_t query) { return sight_.within({0, kv_len_}, query); };
        }
        return sample_attention(std::move(view), rows);
    }

  private:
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
        problem.softcap = softcap_;
        problem.q = reader(inputs_[0]);
        problem.k = reader(inputs_[1]);
        problem.v = reader(inputs_[2]);
        if (!cache_) problem.span = [this](int64_t query) { return keys_in_sight(query); };
        if (cache_ || mask_) {
            problem.bias = [this, &inputs, rank](int64_t batch, int64_t query, int64_t head, std::span<double> bias) {
                cache_ ? hide_outside_cache(query, bias) : mask_->apply(inputs, rank, batch, query, head, bias);
            };
        }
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
            result[lse_->name] =
                chosen ? lse_by_head(std::move(golden.lse), *chosen) : lse_by_head(std::move(golden.lse));
        }
        return result;
    }

    void choose_rows(const Description& description) {
        const bool windowed = sight_.left >= 0 || sight_.right >= 0;
        QueryRows& rows = rows_.emplace(description, q_len_,
                                        cache_                 ? "steps"
                                        : sight_.causal        ? "causal"
                                        : windowed             ? "window"
                                        : mask_                ? "a mask"
                                        : !cu_seqlens_.empty() ? "cu_seqlens"
                                                               : "");
        std::vector<int64_t> boundaries = cu_seqlens_;
        for (size_t step = 0; cache_ && step < cache_->steps().size(); ++step) {
            boundaries.push_back((boundaries.empty() ? 0 : boundaries.back()) + cache_->steps()[step].append);
        }
        rows.set_pieces(boundaries);
        if (rows.distinct() == 0) return;
        inputs_[0].generate = [this, generate = inputs_[0].generate](const Draw& draw, std::span<double> values) {
            generate_by_token(generate, draw, values, heads_.heads * heads_.dim, [&](int64_t token) {
                return Draw{draw.seed, draw.rank, draw.first_rank,
                            token / q_len_ * rows_->distinct() + rows_->distinct_at(draw.seed, token % q_len_)};
            });
        };
    }

    // Of one head, whatever a mask hides. Long cases are estimated from some of their queries.
    double visible_pairs() const {
        double pairs = 0;
        for (size_t step = 0; cache_ && step < cache_->steps().size(); ++step) {
            const auto queries = static_cast<double>(cache_->steps()[step].append);
            pairs +=
                queries * (static_cast<double>(cache_->length_after(step)) - (sight_.causal ? (queries - 1) / 2 : 0));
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
                           : elements({batch_, queries, heads_.heads, splits, 2 + heads_.dim, size_of(DType::Fp32)});
    }

    kernels::AttentionArgs kernel_args(Execution& execution) const {
        kernels::AttentionArgs args = heads_.kernel_args();
        args.q = execution.buffer("q");
        args.k = execution.buffer("k");
        args.v = execution.buffer("v");
        args.out = execution.buffer("out");
        args.q_strides = axes_.strides(inputs_[0].shape);
        args.k_strides = args.v_strides = axes_.strides(inputs_[1].shape);
        args.batch = static_cast<int>(batch_);
        args.kv_len = static_cast<int>(kv_len_);
        args.softcap = static_cast<float>(softcap_);
        args.left = static_cast<int>(sight_.left);
        if (!sight_.causal) args.right = static_cast<int>(sight_.right);
        args.partials = reinterpret_cast<float*>(execution.buffer("partials"));
        if (mask_) mask_->attach(execution, args);
        if (lse_) attach_lse(execution, *lse_, args);
        if (cu_seqlens_.empty()) return args;
        args.cu_seqlens = reinterpret_cast<const int32_t*>(execution.buffer("cu_seqlens"));
        args.sequences = static_cast<int>(cu_seqlens_.size()) - 1;
        for (size_t i = 1; i < cu_seqlens_.size(); ++i) {
            args.longest_sequence =
                std::max(args.longest_sequence, static_cast<int>(cu_seqlens_[i] - cu_seqlens_[i - 1]));
        }
        return args;
    }

    Range keys_in_sight(int64_t query) const {
        const auto next = std::upper_bound(cu_seqlens_.begin(), cu_seqlens_.end(), query);
        return sight_.within(cu_seqlens_.empty() ? Range{0, kv_len_} : Range{next[-1], *next},
                             query + kv_len_ - q_len_);
    }

    void hide_outside_cache(int64_t query, std::span<double> bias) const {
        const std::vector<int64_t> tokens = golden::cache_seen_by(cache_->steps(), query);
        const int64_t position = std::find(tokens.begin(), tokens.end(), query) - tokens.begin();
        std::fill(bias.begin(), bias.end(), -HUGE_VAL);
        for (int64_t slot = 0; slot < std::ssize(tokens); ++slot) {
            if (sight_.sees(position, slot)) bias[tokens[slot]] = 0;
        }
    }

    AttentionAxes axes_;
    Heads heads_;
    golden::Sight sight_;
    double softcap_;
    std::vector<int64_t> cu_seqlens_;
    int64_t batch_;
    int64_t q_len_;
    int64_t kv_len_;
    std::vector<InputSpec> inputs_;
    std::optional<Mask> mask_;
    std::optional<KvCache> cache_;
    std::optional<QueryRows> rows_;
    std::optional<OutputSpec> lse_;
};

}  // namespace

OperatorType attention_type() {
    std::vector<KeyHelp> keys = {
        {"batch", "sequences of the same length"}, {"q_len", "queries"}, {"kv_len", "keys (default: q_len)"}};
    keys.insert(keys.end(), Heads::keys().begin(), Heads::keys().end());
    keys.insert(keys.end(), {{"window", "[left, right], inclusive; -1 for no limit"},
                             {"softcap", "c * tanh(score / c), before the mask"},
                             {"cu_seqlens", "offsets of packed sequences, from 0 to q_len"},
                             {"steps", "a KV cache: [{append, remove, keep = [[begin, length]]}]"},
                             {"mask", "generate a mask: none, float, int or bool"},
                             {"mask_shape", "of that mask (default: [q_len, kv_len])"},
                             {"mask_dtype", "the type of a float mask: dtype (default) or fp32"},
                             {"axes", "blhd: [batch, tokens, heads, head_dim]; or bhsd, with heads before tokens"},
                             {kLseOutput, "a second output: the log-sum-exp of each row, fp32 [batch, heads, q_len]"}});
    keys.insert(keys.end(), QueryRows::keys().begin(), QueryRows::keys().end());
    return {.name = "attention",
            .summary = "softmax attention on each rank: prefill, decode and KV cache",
            .keys = keys,
            .opt_in_keys = {"axes", "mask_dtype"},
            .tensor_keys = {"batch", "q_len", "kv_len", "heads", "kv_heads", "head_dim", "mask", "mask_shape",
                            "mask_dtype", "distinct_queries", "sample_rows"},
            .inputs = {"q", "k", "v"},
            .optional_inputs = {"mask"},
            .arithmetic = attention_arithmetic_keys(),
            .make = make_operator<Attention>,
            .probe = Heads::probe,
            .faults = concatenated({copy_faults(), attention_faults(), lse_faults()}),
            .baseline = narrow_attention(),
            .model = attention_model};
}

}  // namespace rankcheck
