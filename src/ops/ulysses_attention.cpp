// Exchange, attention over each rank's own heads, and exchange back. Text tokens are on every rank and never sent out.
#include <cmath>
#include <utility>

#include "golden/quantizer.h"
#include "ops/attention_sample.h"
#include "ops/batched.h"
#include "ops/declarations.h"
#include "ops/gradients.h"
#include "ops/ulysses_steps.h"

namespace rankcheck {
namespace {

const Names kUlyssesAxes = {"tokens", "heads", "head_dim"};

std::optional<DType> read_exchange_format(Keys& keys) {
    const std::string word = keys.word("exchange_format");
    if (parse_dtype(word)) return keys.dtype("exchange_format", {DType::Fp8E4M3, DType::Fp8E5M2, DType::Int8});
    const Names names = {"none", "fp8", "fp8_e4m3", "fp8_e5m2", "int8"};
    const size_t index = keys.choice("exchange_format", names);
    return index == 1 ? DType::Fp8E4M3 : parse_dtype(names[index]);
}

class UlyssesAttention final : public Operator {
  public:
    explicit UlyssesAttention(const Description& description)
        : sequence_(description),
          heads_(Heads::read(description, kUlyssesAxes, int64_t{2} * description.ranks)),
          schedule_(read_schedule(description.keys)),
          format_(read_exchange_format(description.keys)),
          inputs_(heads_.inputs(description, {tokens()}, {tokens()})),
          files_(description.files),
          backward_(Backward::read_if_asked(description)),
          rows_(description, tokens(), heads_.causal ? "causal" : ""),
          steps_(sequence_, heads_, schedule_, format_, backward_.has_value()) {
        if (tokens() > Keys::kLargest) description.keys.fail("seq_len", "seq_len and text_len cannot fit in memory");
        if (backward_) add_dout(description);
        std::vector<int64_t> boundaries = {text().begin};
        for (int rank = 0; rank < shards_.ranks(); ++rank) {
            boundaries.push_back(text_.image_start() + shards_.of(rank).begin);
        }
        // Text is never quantized, and padding sees other keys.
        rows_.set_pieces({padding().begin, padding().end}, boundaries, {{text().begin, padding().begin}, padding()});
    }

    std::vector<InputSpec> inputs(int rank) const override {
        std::vector<InputSpec> specs = inputs_;
        for (InputSpec& spec : specs) {
            spec.shape[0] = rows(rank);
            spec.generate = in_sequence(spec.generate, elements(spec.shape) / rows(rank), rank,
                                        spec.name == "q" && rows_.distinct() > 0);
        }
        return specs;
    }

    std::vector<OutputSpec> outputs(int rank) const override {
        if (backward_) return backward_->outputs(inputs(rank));
        return {{kMainOutput, {rows(rank), heads_.heads * heads_.dim}, heads_.dtype}};
    }
    int64_t rows(int rank) const override { return sequence_.rows(rank); }
    bool has_gradients() const override { return backward_.has_value(); }

    int64_t golden_bytes() const override {
        return backward_ ? golden::gradients_working_bytes(heads_.per_kv() * tokens(), tokens(), heads_.dim)
                         : heads_.golden_bytes(tokens());
    }

    void check_inputs(const Inputs& inputs, int rank) const override {
        for (const InputSpec& spec : inputs.specs(rank)) {
            std::vector<float> own(elements(spec.shape) / rows(rank));
            std::vector<float> first(own.size());
            for (int64_t row = 0; row < text_.length; ++row) {
                inputs.read(spec.name, rank, (text_.text_start(shards_.of(rank).size()) + row) * std::ssize(own), own);
                inputs.read(spec.name, 0, (text_.text_start(shards_.of(0).size()) + row) * std::ssize(own), first);
                if (own == first) continue;
                files_.keys().fail(
                    spec.name, "input {}: text row {} differs between ranks 0 and {}; check text_len and text_first",
                    spec.name, row, rank);
            }
        }
    }

    std::vector<BufferSpec> workspace(int rank) const override { return steps_.workspace(rank); }
    void run(Execution& execution) const override { steps_.run(execution); }

    Work work(int rank) const override {
        const auto length = static_cast<double>(tokens());
        const double keys_in_sight = heads_.causal ? (length + 1) / 2 : length;
        const double per_query = heads_.flops(keys_in_sight);
        const auto own_heads = static_cast<double>(steps_.heads(rank).size());
        if (backward_) {
            return sharded_gradient_work(heads_, tokens(), keys_in_sight * length, rows_of(rank).golden_rows(),
                                         keys_in_sight * length * own_heads);
        }
        const int64_t golden_rows = rows_.all() ? rows(rank) : rows_.golden_rows();
        const auto kv_heads = static_cast<double>(rows_.all() ? heads_.kv_heads : steps_.kv_heads(rank).size());
        const double goldens = format_ ? 2 : 1;
        return {.flops = per_query * length * own_heads,
                .golden_flops = (goldens + 2) / 3 * per_query * static_cast<double>(golden_rows) *
                                (rows_.all() ? static_cast<double>(heads_.heads) : own_heads),
                .golden_values = goldens * 2 * length * kv_heads * static_cast<double>(heads_.dim),
                .golden_elements = golden_rows * heads_.heads * heads_.dim,
                .golden_terms = format_ ? 5 : 4};
    }

    Expectations expect(const Inputs& inputs, int rank, const golden::Arithmetic& arithmetic) const override {
        if (backward_) {
            const GradientRows own(rows_of(rank), inputs.seed(),
                                   std::bind_front(&UlyssesSequence::token_of, &sequence_, rank));
            return without_batch_axis(
                gradient_goldens(unsharded(inputs, {0, heads_.heads}, arithmetic, format_), own, own));
        }
        if (!rows_.all()) return expect_from(expect_part(inputs, {}, arithmetic), 1, inputs, rank);
        std::vector<int64_t> queries(rows(rank));
        for (int64_t row = 0; row < rows(rank); ++row) queries[row] = sequence_.token_of(rank, row);
        return shaped(golden_of(inputs, queries, {0, heads_.heads}, arithmetic), rank);
    }

    std::unique_ptr<RowSample> sample(const Inputs& inputs, int rank, std::span<const int64_t> rows) const override {
        if (backward_) return nullptr;
        const auto place = [this, rank](int64_t row) {
            return golden::RowPlace{0, sequence_.token_of(rank, row / heads_.heads), row % heads_.heads};
        };
        return sample_attention({unsharded(inputs, {0, heads_.heads}, {}, format_).forward, place}, rows);
    }

    bool splits_golden() const override { return !rows_.all() && !backward_; }
    int64_t golden_pieces() const override { return heads_.heads; }
    bool has_row_map() const override { return !rows_.all(); }

    // A part is the chosen rows of some heads, [rows, its heads, D].
    Expectations expect_part(const Inputs& inputs, Part part, const golden::Arithmetic& arithmetic) const override {
        return Expectations(golden_of(inputs, rows_.choose(inputs.seed()).queries,
                                      even_part(heads_.heads, part.count, part.index), arithmetic));
    }

    Expectations expect_from(Expectations all, int count, const Inputs& inputs, int rank) const override {
        Expectation& parts = all.at(kMainOutput);
        const ChosenRows chosen = rows_.choose(inputs.seed());
        std::vector<int64_t> needed;
        std::vector<int64_t> place(chosen.queries.size(), -1);
        for (int64_t row = 0; row < rows(rank); ++row) {
            const int64_t golden = chosen.row_of[sequence_.token_of(rank, row)];
            if (golden >= 0 && place[golden] < 0) {
                place[golden] = std::ssize(needed);
                needed.push_back(golden);
            }
            parts.row_of.push_back(golden < 0 ? -1 : place[golden]);
        }
        parts.row_width = heads_.heads * heads_.dim;
        for (std::vector<double>* term : parts.terms()) {
            const int64_t width = term == &parts.freedom || term == &parts.kin ? 1 : heads_.dim;
            std::vector<double> own;
            for (size_t i = 0; !term->empty() && i < needed.size() * count; ++i) {
                const Range heads = even_part(heads_.heads, count, static_cast<int64_t>(i % count));
                const auto first =
                    term->begin() +
                    (heads.begin * std::ssize(chosen.queries) + needed[i / count] * heads.size()) * width;
                own.insert(own.end(), first, first + heads.size() * width);
            }
            *term = std::move(own);
        }
        return shaped(std::move(parts), rank);
    }

    std::vector<int64_t> audited_queries(const Inputs& inputs) const override {
        if (rows_.all() || rows_.distinct() > 0) return {};
        std::vector<int64_t> queries = rows_.choose(inputs.seed()).queries;
        for (int64_t& query : queries) query = sequence_.gathered_row(query);
        return queries;
    }

    // The backward pass adds to its sums in place.
    std::optional<SelfAudit> audit(const AuditedRun& run) const override {
        if (!backward_) return std::nullopt;
        SelfAudit found;
        if (steps_.heads(run.rank).size() == 0) return found;
        golden::GradientProblem problem = unsharded(run.inputs, steps_.heads(run.rank), run.arithmetic, format_);
        problem.keys.resize(tokens());
        for (int64_t token = 0; token < tokens(); ++token) problem.keys[sequence_.gathered_row(token)] = token;
        problem.queries = problem.keys;
        check_gradient_sums(
            run, problem,
            [&](size_t i) { return run.memory.values_from(run.buffer(sums_name(kGradients[i])), DType::Fp32); }, found);
        return found;
    }

  private:
    int64_t tokens() const { return sequence_.tokens(); }
    Range text() const { return sequence_.text_tokens(); }
    Range padding() const { return sequence_.padding(); }

    // It may have the output's shape, or that of q.
    void add_dout(const Description& description) {
        if (format_) {
            description.keys.fail("exchange_format",
                                  "a quantized exchange has no gradients; leave exchange_format out");
        }
        InputSpec& dout = inputs_.emplace_back(heads_.dout(description, {tokens()}));
        if (files_.has_shape("dout") && files_.get("dout", 0).shape().size() < files_.get("q", 0).shape().size()) {
            dout.shape = {tokens(), heads_.heads * heads_.dim};
        }
    }

    // Gradients are sampled on each rank by itself.
    QueryRows rows_of(int rank) const {
        QueryRows own = rows_.of_length(rows(rank));
        std::vector<int64_t> starts;
        for (const UlyssesSequence::Piece& piece : sequence_.pieces(rank)) starts.push_back(piece.local.begin);
        own.set_pieces(starts);
        return own;
    }

    // Text and distinct queries are drawn as if by a rank outside the job, the same for a whole group.
    Generator in_sequence(const Generator& generate, int64_t token_length, int rank, bool distinct) const {
        return [=, this](const Draw& draw, std::span<double> values) {
            const int outsider = (1 << 30) + draw.first_rank;
            generate_by_token(generate, draw, values, token_length, [&](int64_t row) {
                const int64_t token = sequence_.token_of(rank, row);
                if (distinct) return Draw{draw.seed, outsider, draw.first_rank, rows_.distinct_at(draw.seed, token)};
                if (text().holds(token)) return Draw{draw.seed, outsider, draw.first_rank, token - text().begin};
                return Draw{draw.seed, draw.rank, draw.first_rank, row - text_.image_start()};
            });
        };
    }

    Expectations shaped(Expectation result, int rank) const {
        result.shape = outputs(rank).front().shape;
        result.axes = {"token", "column"};
        result.block_name = "head";
        result.block_length = heads_.dim;
        return Expectations(std::move(result));
    }

    Expectation golden_of(const Inputs& inputs, std::span<const int64_t> queries, Range heads,
                          const golden::Arithmetic& arithmetic) const {
        Expectation result =
            golden::attention(unsharded(inputs, heads, arithmetic, format_).forward.with_queries(queries));
        if (!format_) return result;
        golden::AttentionProblem unquantized =
            unsharded(inputs, heads, arithmetic, std::nullopt).forward.with_queries(queries);
        unquantized.values_only = true;
        result.model = std::exchange(result.exact, golden::attention(unquantized).exact);
        return result;
    }

    golden::GradientProblem unsharded(const Inputs& inputs, Range heads, const golden::Arithmetic& arithmetic,
                                      std::optional<DType> format) const {
        const auto reader = [&inputs, format, this](const char* name, int64_t all_heads,
                                                    int64_t first_head) -> golden::RowReader {
            return [&inputs, format, name, all_heads, first_head, this](int64_t, int64_t token, int64_t head,
                                                                        std::span<float> values) {
                const bool is_text = text().holds(token);
                const int holder = is_text ? 0 : shards_.holder_of(token - text_.image_start());
                const int64_t row = is_text ? text_.text_start(shards_.of(0).size()) + token - text().begin
                                            : token - shards_.of(holder).begin;
                inputs.read(name, holder, (row * all_heads + first_head + head) * heads_.dim, values);
                if (format && !is_text) golden::Quantizer{*format}.round_trip(values, heads_.dtype);
            };
        };
        golden::AttentionProblem problem = heads_.golden_problem(arithmetic);
        problem.q_len = problem.kv_len = tokens();
        problem.heads = heads.size();
        problem.first_head = heads.begin;
        problem.q = reader("q", heads_.heads, heads.begin);
        problem.k = reader("k", heads_.kv_heads, 0);
        problem.v = reader("v", heads_.kv_heads, 0);
        problem.span = [this](int64_t query) {
            const Range seen = padding().holds(query) ? padding() : Range{0, text_.first ? tokens() : padding().begin};
            return Range{seen.begin, heads_.causal ? std::min(seen.end, query + 1) : seen.end};
        };
        golden::BiasPartReader bias;
        if (text_.first && padding().size() > 0) bias = std::bind_front(&UlyssesAttention::hide_padding, this);
        problem.bias = golden::of_whole_rows(bias);
        return {problem, reader("dout", heads_.heads, heads.begin), bias};
    }

    void hide_padding(int64_t /*batch*/, int64_t query, int64_t /*head*/, int64_t first_key,
                      std::span<double> bias) const {
        if (padding().holds(query)) return;
        const auto at = [&](int64_t key) {
            return bias.begin() + std::clamp<int64_t>(key - first_key, 0, std::ssize(bias));
        };
        std::fill(at(padding().begin), at(padding().end), -HUGE_VAL);
    }

    UlyssesSequence sequence_;
    const UlyssesSequence::Text& text_ = sequence_.text();
    const Shards& shards_ = sequence_.shards();
    Heads heads_;
    Schedule schedule_;
    std::optional<DType> format_;
    std::vector<InputSpec> inputs_;
    const InputFiles& files_;
    std::optional<Backward> backward_;
    QueryRows rows_;
    UlyssesSteps steps_;
};

}  // namespace

OperatorType ulysses_attention_type() {
    std::vector<KeyHelp> keys = Shards::keys();
    keys.push_back(batch_key());
    keys.insert(keys.end(), Heads::keys().begin(), Heads::keys().end());
    keys.insert(keys.end(), {{"text_len", "tokens that every rank holds"},
                             {"text_valid", "text tokens before the padding (default: all)"},
                             {"text_first", "the text comes before the image tokens"},
                             {"exchange_format", "none, fp8_e4m3, fp8_e5m2 or int8"}});
    keys = concatenated({keys, Backward::keys(), QueryRows::keys()});
    return {
        .name = "ulysses_attention",
        .summary = "sequence-parallel attention: exchange, attention, exchange",
        .communicates = true,
        .keys = keys,
        .rival_keys = Shards::length_keys(),
        .format_key = "exchange_format",
        .opt_in_keys = {"batch"},
        .tensor_keys = {"batch", "seq_len", "shard_len", "shards", "heads", "kv_heads", "head_dim", "distinct_queries",
                        "sample_rows"},
        .inputs = {"q", "k", "v"},
        .optional_inputs = {"dout"},
        .arithmetic = attention_arithmetic_keys(),
        .make =
            [](Description& description) { return with_batch_axis(description, "q", make_operator<UlyssesAttention>); },
        // Attention takes nearly all of the time.
        .probe = Heads::probe,
        .stage_checks = {copy_check(), quantize_check(), sum_check(), attention_check(), add_check()},
        .faults = concatenated({copy_faults(), quantizer_faults(), attention_faults(), backward_faults()}),
        .baseline = narrow_attention(),
        .model = attention_model};
}

}  // namespace rankcheck
