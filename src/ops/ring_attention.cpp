// Attention over a sequence that is spread around a ring of ranks, or of Ulysses groups; and its gradients.
#include "ops/attention_sample.h"
#include "ops/batched.h"
#include "ops/declarations.h"
#include "ops/gradients.h"
#include "ops/lse.h"
#include "ops/ring_place.h"
#include "ops/scores.h"

namespace rankcheck {
namespace {

const Names kRingAxes = {"tokens", "heads", "head_dim"};

class RingAttention final : public Operator {
  public:
    explicit RingAttention(const Description& description)
        : layout_(description),
          heads_(Heads::read(description, kRingAxes, int64_t{2} * layout_.degree())),
          scores_(description, heads_.causal, heads_.heads),
          schedule_(read_schedule(description.keys)),
          backward_(Backward::read_if_asked(description)),
          rows_(description, layout_.total(), scores_.position_matters()) {
        heads_.read_v_dim(description, description.file_shape("v", kRingAxes)[2]);
        inputs_ = heads_.inputs(description, {layout_.total()}, {layout_.total()});
        if (backward_) inputs_.push_back(heads_.dout(description, {layout_.total()}));
        lse_ = Lse::read(description.keys, {});
        if (lse_ && backward_) {
            description.keys.fail(kLseOutput, "with backward = true the outputs are dq, dk and dv; leave lse out");
        }
    }

    std::vector<InputSpec> inputs(int rank) const override {
        std::vector<InputSpec> specs = inputs_;
        for (InputSpec& spec : specs) spec.shape[0] = layout_.rows(rank);
        if (rows_.distinct() == 0) return specs;
        specs[0].generate = [this, generate = specs[0].generate](const Draw& draw, std::span<double> values) {
            generate_by_token(generate, draw, values, heads_.heads * heads_.dim, [&](int64_t row) {
                return Draw{draw.seed, draw.rank, draw.first_rank, rows_.distinct_at(draw.seed, row)};
            });
        };
        return specs;
    }

    std::vector<OutputSpec> outputs(int rank) const override {
        if (backward_) return backward_->outputs(inputs(rank));
        std::vector<OutputSpec> specs = {{kMainOutput, {layout_.rows(rank), heads_.heads, heads_.v_dim}, heads_.dtype}};
        if (lse_) specs.push_back({kLseOutput, {heads_.heads, layout_.rows(rank)}, DType::Fp32});
        return specs;
    }

    bool has_gradients() const override { return backward_.has_value(); }
    bool has_row_map() const override { return !rows_.of_length(ceil_div(layout_.longest(), layout_.degree())).all(); }

    int64_t golden_bytes() const override {
        return backward_ ? golden::gradients_working_bytes(heads_.per_kv() * layout_.total(), layout_.total(),
                                                           std::max(heads_.dim, heads_.v_dim))
                         : heads_.golden_bytes(layout_.total());
    }

    Work work(int rank) const override {
        const int place = layout_.place_of(rank);
        const double pairs = estimate_pairs(layout_.length(place),
                                            [&](int64_t row) { return keys_in_sight(layout_.token_at(place, row)); });
        const double own = pairs * static_cast<double>(place_of(rank).steps().heads().size());
        const int64_t rows = rows_of(rank).golden_rows();
        if (backward_) {
            const double all = estimate_pairs(layout_.total(), std::bind_front(&RingAttention::keys_in_sight, this));
            return sharded_gradient_work(heads_, layout_.total(), all, rows, own);
        }
        const double share = static_cast<double>(rows) / static_cast<double>(layout_.length(place));
        return {.flops = heads_.flops(own),
                .golden_flops = heads_.flops(pairs * static_cast<double>(heads_.heads) * share),
                .golden_values = static_cast<double>(elements(inputs_[1].shape) + elements(inputs_[2].shape)),
                .golden_elements = rows * heads_.heads * (heads_.v_dim + (lse_ ? 1 : 0)),
                .golden_terms = 4};
    }

    std::vector<BufferSpec> workspace(int rank) const override { return place_of(rank).workspace(); }

    void run(Execution& execution) const override {
        kernels::AttentionArgs scores = heads_.kernel_args();
        scores_.attach(execution, scores);
        if (lse_) scores.lse_gain = static_cast<float>(lse_->gain);
        place_of(execution.transport().rank()).run(execution, scores);
    }

    Expectations expect(const Inputs& inputs, int rank, const golden::Arithmetic& arithmetic) const override {
        const QueryRows rows = rows_of(rank);
        const auto token_of = std::bind_front(&RingLayout::token_of, &layout_, rank);
        const golden::GradientProblem whole = unsharded(inputs, {0, heads_.heads}, arithmetic);
        if (backward_) {
            const GradientRows own(rows, inputs.seed(), token_of);
            return without_batch_axis(gradient_goldens(whole, own, own));
        }
        const ChosenRows chosen = rows.choose(inputs.seed());
        golden::AttentionGolden golden = attend(whole.forward, chosen, token_of);
        if (!rows.all()) chosen.spread_over_queries(golden.out);
        Expectations result(std::move(golden.out));
        if (lse_) {
            result[kLseOutput] =
                rows.all() ? lse_by_head(std::move(golden.lse)) : lse_by_head(std::move(golden.lse), chosen);
        }
        return without_batch_axis(std::move(result));
    }

    std::unique_ptr<RowSample> sample(const Inputs& inputs, int rank, std::span<const int64_t> rows) const override {
        if (backward_) return nullptr;
        const auto place = [this, rank](int64_t row) {
            return golden::RowPlace{0, layout_.token_of(rank, row / heads_.heads), row % heads_.heads};
        };
        return sample_attention({unsharded(inputs, {0, heads_.heads}, {}).forward, place}, rows);
    }

    std::optional<SelfAudit> audit(const AuditedRun& run) const override {
        const RingPlace place = place_of(run.rank);
        SelfAudit found{.changed = place.steps().changed_block(run)};
        if (found.changed || place.steps().heads().size() == 0) return found;
        audit_forward(run, place, found);
        if (backward_ && found.computed != StageStatus::Wrong) audit_backward(run, place.steps(), found);
        return found;
    }

  private:
    RingPlace place_of(int rank) const {
        using enum RingPlace::Results;
        return {layout_, heads_, schedule_, backward_ ? Gradients : lse_ ? OutAndLse : Out, rank};
    }

    QueryRows rows_of(int rank) const {
        QueryRows own = rows_.of_length(layout_.rows(rank));
        own.set_pieces(layout_.seams(rank));
        return own;
    }

    Range keys_in_sight(int64_t token) const { return scores_.sight().within({0, layout_.total()}, token); }

    // The whole sequence, for some of the query heads.
    golden::GradientProblem unsharded(const Inputs& inputs, Range heads, const golden::Arithmetic& arithmetic) const {
        const auto reader = [&](size_t input, int64_t first_head) -> golden::RowReader {
            return [this, &inputs, &spec = inputs_[input], first_head](int64_t, int64_t token, int64_t head,
                                                                       std::span<float> row) {
                const RingLayout::Holder holder = layout_.holder_of(token);
                inputs.read(spec.name, holder.rank, (holder.row * spec.shape[1] + first_head + head) * spec.shape[2],
                            row);
            };
        };
        golden::AttentionProblem problem = heads_.golden_problem(arithmetic);
        scores_.attach(inputs, 0, problem);
        problem.q_len = problem.kv_len = layout_.total();
        problem.heads = heads.size();
        problem.first_head = heads.begin;
        problem.q = reader(0, heads.begin);
        problem.k = reader(1, 0);
        problem.v = reader(2, 0);
        problem.span = std::bind_front(&RingAttention::keys_in_sight, this);
        return {problem, backward_ ? reader(3, heads.begin) : nullptr};
    }

    // The lse is left out unless the case has a use for it.
    golden::AttentionGolden attend(const golden::AttentionProblem& whole, const ChosenRows& chosen,
                                   const std::function<int64_t(int64_t)>& token_of) const {
        std::vector<int64_t> tokens(chosen.queries.size());
        std::ranges::transform(chosen.queries, tokens.begin(), token_of);
        if (!lse_ && !backward_) return {.out = golden::attention(whole.with_queries(tokens))};
        golden::AttentionGolden golden = golden::attention_with_lse(whole.with_queries(tokens));
        if (lse_) lse_->restate(golden.lse);
        return golden;
    }

    // The rows of a place that its ranks have goldens for.
    ChosenRows chosen_in_place(int place, uint64_t seed) const {
        if (backward_) return ChosenRows::all_of(layout_.length(place));
        ChosenRows all{.row_of = std::vector<int64_t>(layout_.length(place))};
        for (int rank = layout_.first_rank_of(place); rank < layout_.first_rank_of(place + 1); ++rank) {
            const ChosenRows own = rows_of(rank).choose(seed);
            for (int64_t row = 0; row < std::ssize(own.row_of); ++row) {
                all.row_of[layout_.row_in_place(rank, row)] =
                    own.row_of[row] < 0 ? -1 : std::ssize(all.queries) + own.row_of[row];
            }
            for (const int64_t row : own.queries) all.queries.push_back(layout_.row_in_place(rank, row));
        }
        return all;
    }

    void audit_forward(const AuditedRun& run, const RingPlace& own, SelfAudit& found) const {
        const int place = layout_.place_of(run.rank);
        const ChosenRows chosen = chosen_in_place(place, run.inputs.seed());
        golden::AttentionGolden golden = attend(unsharded(run.inputs, own.steps().heads(), run.arithmetic).forward,
                                                chosen, std::bind_front(&RingLayout::token_at, &layout_, place));
        chosen.spread_over_queries(golden.out);
        const auto check = [&](Expectation expected, const std::string& buffer) {
            const std::vector<float> values =
                run.memory.values(run.buffer(buffer), expected.dtype, elements(expected.shape));
            found.note(judge_stage(std::move(expected), values, run.arithmetic), "ring attention");
        };
        check(std::move(golden.out), own.attended_name());
        if (golden.lse.exact.empty()) return;
        golden.lse.shape.push_back(1);
        golden.lse.axes.emplace_back("channel");
        chosen.spread_over_queries(golden.lse);
        check(std::move(golden.lse), RingPlace::kAttendedLse);
    }

    // The gradients of this rank's queries and heads alone are what it must have added to all.
    void audit_backward(const AuditedRun& run, const RingSteps& steps, SelfAudit& found) const {
        golden::GradientProblem problem = unsharded(run.inputs, steps.heads(), run.arithmetic);
        std::vector<int64_t> queries;
        for (int place = 0; place < layout_.places(); ++place) {
            for (int64_t row = 0; row < layout_.length(place); ++row) {
                problem.keys.push_back(layout_.token_at(place, row));
                if (place == layout_.place_of(run.rank)) queries.push_back(problem.keys.back());
            }
        }
        problem.forward = problem.forward.with_queries(queries);
        problem.dout = [&queries, read = problem.dout](int64_t batch, int64_t query, int64_t head,
                                                       std::span<float> row) {
            read(batch, queries[query], head, row);
        };
        problem.queries = ChosenRows::all_of(std::ssize(queries)).queries;
        check_gradient_sums(
            run, problem, [&](size_t gradient) { return steps.contribution(run, gradient); }, found);
    }

    RingLayout layout_;
    Heads heads_;
    Scores scores_;
    Schedule schedule_;
    std::optional<Backward> backward_;
    QueryRows rows_;
    std::vector<InputSpec> inputs_;  // for the whole sequence
    std::optional<Lse> lse_;
};

}  // namespace

OperatorType ring_attention_type() {
    std::vector<KeyHelp> keys = concatenated<KeyHelp>({RingLayout::keys(),
                                                       {batch_key()},
                                                       Heads::keys(),
                                                       {Heads::v_dim_key()},
                                                       Scores::keys(),
                                                       Lse::keys("[heads, tokens]"),
                                                       Backward::keys(),
                                                       QueryRows::keys()});
    // Every query sees itself, and is at its own key.
    const Names unfit =
        concatenated<std::string>({{"causal_align", "chunk", "lse_empty", "lse_sinks"}, Scores::input_names()});
    std::erase_if(keys, [&](const KeyHelp& key) { return contains(unfit, key.name); });
    return {
        .name = "ring_attention",
        .summary = "context-parallel attention: K and V go round a ring of ranks, or of Ulysses groups",
        .communicates = true,
        .keys = keys,
        .rival_keys = Shards::length_keys(),
        .opt_in_keys = {"batch", "v_head_dim", "lse_base"},
        .tensor_keys = {"batch", "seq_len", "shard_len", "shards", "heads", "kv_heads", "head_dim", "v_head_dim",
                        "distinct_queries", "sample_rows"},
        .inputs = {"q", "k", "v"},
        .optional_inputs = {"dout"},
        .arithmetic = attention_arithmetic_keys(),
        .make =
            [](Description& description) { return with_batch_axis(description, "q", make_operator<RingAttention>); },
        .probe = Heads::probe,
        .stage_checks = {copy_check(), add_check()},
        .faults = concatenated({copy_faults(), attention_faults(), ring_faults(), backward_faults()}),
        .baseline = narrow_attention(),
        .model = attention_model};
}

}  // namespace rankcheck
