// Attention as a server runs it: a batch of requests, in prefill or decode, over a cache of pages.
#include <algorithm>
#include <cmath>

#include "ops/declarations.h"
#include "ops/lse.h"
#include "ops/packing.h"
#include "ops/paged_sample.h"
#include "ops/query_rows.h"
#include "ops/scores.h"

namespace rankcheck {
namespace {

constexpr const char* kAloneOutput = "alone";

Expectation without_batch_axis(Expectation golden) {
    golden.shape.erase(golden.shape.begin());
    golden.axes.erase(golden.axes.begin());
    return golden;
}

class PagedAttention final : public Operator {
  public:
    explicit PagedAttention(const Description& description)
        : requests_(description),
          cache_(description, requests_),
          heads_(cache_.heads()),
          scores_(description, heads_.causal, heads_.heads),
          rows_(description, requests_.queries(), "") {
        Keys& keys = description.keys;
        const int64_t tokens = requests_.queries();
        if (const auto given = description.file_shape("q", {"tokens", "heads", "head_dim"})[0];
            given.value_or(tokens) != tokens) {
            keys.fail("q_lens", "q has {}, but q_lens{} adds up to {}", plural(*given, "token"),
                      keys.has("q_lens") ? "" : ", which is 1 for each request by default,", tokens);
        }
        const Shape q_shape = {tokens, heads_.heads, heads_.dim};
        elements(q_shape);
        if (requests_.schedule(heads_.per_kv()).back() > Keys::kLargest / heads_.kv_heads) {
            keys.fail("q_lens", "the batch has more tiles of work than one launch can take; choose a smaller shape");
        }
        inputs_ = concatenated({{description.input("q", q_shape, Role::Query, heads_.dim, heads_.heads * heads_.dim)},
                                cache_.inputs(),
                                scores_.inputs(ceil_div(requests_.all_keys(), requests_.count()))});
        rows_.set_pieces(requests_.query_offsets());
        lse_ = Lse::read(keys, {heads_.heads, tokens});
        batch_invariant_ = keys.has("batch_invariant") && keys.flag("batch_invariant", false);
        if (batch_invariant_ && requests_.count() < 2) {
            keys.fail("batch_invariant", "batch_invariant needs two requests or more, since one is always alone");
        }
    }

    std::vector<InputSpec> inputs(int /*rank*/) const override { return inputs_; }

    std::vector<OutputSpec> outputs(int /*rank*/) const override {
        std::vector<OutputSpec> specs = outputs_for(requests_.queries());
        if (batch_invariant_) {
            specs.push_back(
                {.name = kAloneOutput, .shape = specs[0].shape, .dtype = heads_.dtype, .of_excerpts = true});
        }
        return specs;
    }

    std::vector<Excerpt> excerpts() const override {
        std::vector<Excerpt> all;
        for (int64_t request = 0; batch_invariant_ && request < requests_.count(); ++request) {
            const Range queries = requests_.queries_of(request);
            if (queries.size() == 0) continue;
            Excerpt& excerpt =
                all.emplace_back(Excerpt{.input_rows = {{"q", queries}, {kBlockTable, {request, request + 1}}},
                                         .outputs = outputs_for(queries.size()),
                                         .output_rows = queries});
            excerpt.keys.set("q_lens", Value::of_integers({queries.size()}));
            excerpt.keys.set("kv_lens", Value::of_integers({requests_.kv_lens()[request]}));
        }
        return all;
    }

    bool has_row_map() const override { return !rows_.all(); }
    bool has_bulky_inputs() const override { return has_row_map() || elements(inputs_[1].shape) > int64_t{1} << 24; }
    int64_t golden_bytes() const override { return heads_.golden_bytes(std::ranges::max(requests_.kv_lens())); }
    Names warnings() const override { return cache_.warnings(); }
    void check_inputs(const Inputs& inputs, int rank) const override { cache_.check(inputs, rank); }

    std::string_view cause_of_nan() const override {
        return cache_.generated() ? "as if a slot that no request uses had been read" : "";
    }

    Work work(int /*rank*/) const override {
        double pairs = 0;
        const int64_t stride = ceil_div(requests_.queries(), 1 << 14);  // a long case is estimated
        for (int64_t query = 0; query < requests_.queries(); query += stride) {
            const int64_t request = requests_.request_of(query);
            const Range keys =
                scores_.sight().keys_of(requests_.sequence(request), query - requests_.queries_of(request).begin);
            pairs += static_cast<double>(keys.size() * std::min(stride, requests_.queries() - query));
        }
        const double flops = heads_.flops(pairs * static_cast<double>(heads_.heads));
        const int64_t golden_elements =
            rows_.golden_rows() * heads_.heads * (heads_.v_dim * (batch_invariant_ ? 2 : 1) + (lse_ ? 1 : 0));
        return {
            .flops = flops,
            .golden_flops = flops * static_cast<double>(rows_.golden_rows()) / static_cast<double>(requests_.queries()),
            .golden_values = static_cast<double>(requests_.all_keys()) *
                             static_cast<double>(heads_.kv_heads * (heads_.dim + heads_.v_dim)),
            .golden_elements = golden_elements,
            .golden_terms = 4};
    }

    std::vector<BufferSpec> workspace(int /*rank*/) const override {
        std::vector<int64_t> schedules = requests_.schedule(heads_.per_kv());
        for (int64_t request = 0; batch_invariant_ && request < requests_.count(); ++request) {
            std::ranges::copy(requests_.only(request).schedule(heads_.per_kv()), std::back_inserter(schedules));
        }
        return {offsets_buffer(schedules),
                {"partials", elements({requests_.partials(), heads_.heads, 2 + heads_.v_dim, size_of(DType::Fp32)})}};
    }

    void run(Execution& execution) const override {
        kernels::AttentionArgs args = heads_.kernel_args();
        args.q = execution.buffer("q");
        args.out = execution.buffer(kMainOutput);
        args.q_strides = {.token = heads_.heads * heads_.dim, .head = heads_.dim};
        args.out_strides = {.token = heads_.heads * heads_.v_dim, .head = heads_.v_dim};
        args.partials = reinterpret_cast<float*>(execution.buffer("partials"));
        args.pages.batch_invariant = batch_invariant_;
        cache_.attach(execution, args);
        scores_.attach(execution, args);
        const std::byte* schedule = execution.buffer(kOffsetsBuffer);
        const auto attend = [&](const Requests& batch, kernels::AttentionArgs own) {
            schedule = batch.attach(schedule, own);
            if (batch.queries() > 0) execution.launch("attention", own);
        };
        kernels::AttentionArgs together = args;
        if (lse_) lse_->attach(execution, together);
        attend(requests_, together);
        for (int64_t request = 0; batch_invariant_ && request < requests_.count(); ++request) {
            const int64_t first = requests_.queries_of(request).begin * size_of(heads_.dtype);
            kernels::AttentionArgs alone = args;
            alone.q += first * args.q_strides.token;
            alone.out = execution.buffer(kAloneOutput) + first * args.out_strides.token;
            alone.pages.table += request * args.pages.pitch;
            attend(requests_.only(request), alone);
        }
    }

    Expectations expect(const Inputs& inputs, int rank, const golden::Arithmetic& arithmetic) const override {
        const std::optional<ChosenRows> chosen =
            rows_.all() ? std::nullopt : std::optional(rows_.choose(inputs.seed()));
        golden::AttentionGolden all;
        for (int64_t request = 0; request < requests_.count(); ++request) {
            const Range own = requests_.queries_of(request);
            std::vector<int64_t> queries;
            for (int64_t query = own.begin; query < own.end; ++query) {
                if (!chosen || chosen->row_of[query] >= 0) queries.push_back(query - own.begin);
            }
            if (queries.empty()) continue;
            golden::AttentionGolden part =
                solve(inputs, rank, request, problem_of(inputs, rank, request, arithmetic).with_queries(queries));
            if (all.out.shape.empty()) {
                all = std::move(part);
                continue;
            }
            all.out.append(part.out);
            all.lse.append(part.lse);
        }
        all.out.shape[1] = requests_.queries();
        if (chosen) chosen->spread_over_queries(all.out);
        Expectations result(without_batch_axis(std::move(all.out)));
        if (batch_invariant_) result[kAloneOutput] = result.at(kMainOutput);
        if (!lse_) return result;
        all.lse.shape[1] = requests_.queries();
        lse_->restate(all.lse);
        result[kLseOutput] =
            without_batch_axis(chosen ? lse_by_head(std::move(all.lse), *chosen) : lse_by_head(std::move(all.lse)));
        return result;
    }

    // Of the first row's request.
    std::unique_ptr<RowSample> sample(const Inputs& inputs, int rank, std::span<const int64_t> rows) const override {
        const int64_t request = requests_.request_of(rows[0] / heads_.heads);
        const Range own = requests_.queries_of(request);
        std::vector<int64_t> kept;
        std::ranges::copy_if(rows, std::back_inserter(kept),
                             [&](int64_t row) { return own.holds(row / heads_.heads); });
        AttentionView view{problem_of(inputs, rank, request, {}), [own, heads = heads_.heads](int64_t row) {
                               return golden::RowPlace{0, row / heads - own.begin, row % heads};
                           }};
        scores_.describe(view, [sequence = requests_.sequence(request)](int64_t) { return sequence; });
        view.page_size = cache_.geometry().size;
        return sample_paged(cache_, inputs, rank, request, std::move(view), kept);
    }

  private:
    std::vector<OutputSpec> outputs_for(int64_t tokens) const {
        std::vector<OutputSpec> specs = {{kMainOutput, {tokens, heads_.heads, heads_.v_dim}, heads_.dtype}};
        if (lse_) specs.push_back({kLseOutput, {heads_.heads, tokens}, DType::Fp32});
        return specs;
    }

    // All of one request but its keys and values. One without keys gets a key that no query sees.
    golden::AttentionProblem problem_of(const Inputs& inputs, int rank, int64_t request,
                                        const golden::Arithmetic& arithmetic) const {
        const golden::Sequence sequence = requests_.sequence(request);
        golden::AttentionProblem problem = heads_.golden_problem(arithmetic);
        problem.q_len = sequence.queries.size();
        problem.kv_len = std::max<int64_t>(sequence.keys.size(), 1);
        scores_.attach(inputs, rank, problem);
        problem.sinks_in_lse = !lse_ || lse_->with_sinks;
        problem.q = [this, read = inputs.reader("q", rank), first = requests_.queries_of(request).begin](
                        int64_t /*batch*/, int64_t query, int64_t head, std::span<float> row) {
            read(((first + query) * heads_.heads + head) * heads_.dim, row);
        };
        problem.span = [this, sequence](int64_t query) { return scores_.sight().keys_of(sequence, query); };
        if (!scores_.has_alibi()) return problem;
        problem.bias = [this, sequence, slopes = scores_.alibi_slopes(inputs, rank)](
                           int64_t /*batch*/, int64_t query, int64_t head, std::span<double> bias) {
            golden::add_alibi(slopes[head], scores_.sight().position(sequence, query), bias);
        };
        return problem;
    }

    // A code times its scale is no fp32 value. So the readers take only each scale's power of two, and the rest of it
    // joins the scores' scale or the finished terms in fp64.
    golden::AttentionGolden solve(const Inputs& inputs, int rank, int64_t request,
                                  golden::AttentionProblem problem) const {
        const auto attend = [&](const CacheReading& reading) {
            cache_.attach(inputs, rank, reading, problem);
            return lse_ ? golden::attention_with_lse(problem) : golden::AttentionGolden{golden::attention(problem)};
        };
        CacheReading reading = cache_.reading(inputs, rank, request);
        std::optional<golden::AttentionGolden> rounded;
        if (problem.arithmetic.rounded_cache) {
            rounded = attend({reading.geometry, reading.pages, reading.k_gain, reading.v_gain, heads_.dtype});
        }
        // A replay rounds with the scores' own scale, so it needs the keys as they are.
        if (!problem.arithmetic.replay) reading.k_gain = std::exp2(std::ilogb(cache_.k_scale()));
        reading.v_gain = std::exp2(std::ilogb(cache_.v_scale()));
        problem.scale *= cache_.k_scale() / reading.k_gain;
        golden::AttentionGolden golden = attend(reading);
        for (std::vector<double>* term : {&golden.out.exact, &golden.out.bound, &golden.out.drift, &golden.out.noise}) {
            for (double& value : *term) value *= cache_.v_scale() / reading.v_gain;
        }
        if (!rounded) return golden;
        golden::allow_also(golden.out, rounded->out);
        golden::allow_also(golden.lse, rounded->lse);
        return golden;
    }

    Requests requests_;
    PagedCache cache_;
    const Heads& heads_;
    Scores scores_;
    QueryRows rows_;
    std::vector<InputSpec> inputs_;
    std::optional<Lse> lse_;
    bool batch_invariant_ = false;
};

}  // namespace

OperatorType paged_attention_type() {
    std::vector<KeyHelp> keys = concatenated<KeyHelp>(
        {Requests::keys(),
         Heads::keys(),
         PagedCache::keys(),
         Scores::keys(),
         Lse::keys("[heads, tokens]"),
         {{"batch_invariant", "a further output, alone: each request run by itself, which must give the same bits"},
          QueryRows::sample_key()}});
    return {.name = "paged_attention",
            .summary = "attention over a cache of pages: mixed prefill and decode, fp8 and MLA",
            .keys = keys,
            .opt_in_keys = {"v_head_dim", "v_in_k", "kv_format", "causal_align", "chunk", "sinks", "alibi_slopes",
                            "lse_base", "lse_empty", "lse_sinks"},
            .tensor_keys = {"sinks", "alibi_slopes", "heads", "kv_heads", "head_dim", "page_size", "pages",
                            "shared_pages", "first_page", "sample_rows"},
            .inputs = {"q", kKeyCache, kBlockTable},
            .optional_inputs = concatenated<std::string>({{kValueCache}, Scores::input_names()}),
            .arithmetic = concatenated<std::string>({attention_arithmetic_keys(), {"rounded_cache"}}),
            .make = make_operator<PagedAttention>,
            .probe = Heads::probe,
            .faults = concatenated({attention_faults(), score_faults(), lse_faults(), paged_faults()}),
            .baseline = narrow_attention(),
            .model = attention_model};
}

}  // namespace rankcheck
