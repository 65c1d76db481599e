// Exchange, attention over each rank's own heads, and exchange back. Text tokens are on every rank and never sent out.
#include <array>
#include <cmath>
#include <utility>

#include "golden/quantizer.h"
#include "ops/attention_sample.h"
#include "ops/batched.h"
#include "ops/declarations.h"
#include "ops/heads.h"
#include "ops/packing.h"
#include "ops/query_rows.h"
#include "ops/ulysses.h"

namespace rankcheck {
namespace {

const Names kUlyssesAxes = {"tokens", "heads", "head_dim"};
constexpr std::array kOperands = {"q", "k", "v"};

struct Text {
    int64_t length;
    int64_t valid;  // the rest is padding, which sees only itself
    bool first;

    static Text read(Keys& keys) {
        const int64_t length = keys.integer("text_len", 0, 0);
        return {length, keys.integer("text_valid", length, 0, length), keys.flag("text_first", false)};
    }

    // Where things lie among `image` image rows and the text.
    int64_t image_start() const { return first ? length : 0; }
    int64_t text_start(int64_t image) const { return first ? 0 : image; }
};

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
        : text_(Text::read(description.keys)),
          shards_(description, "q", text_.length),
          heads_(Heads::read(description, kUlyssesAxes, int64_t{2} * description.ranks)),
          schedule_(read_schedule(description.keys)),
          format_(read_exchange_format(description.keys)),
          inputs_(heads_.inputs(description, {tokens()}, {tokens()})),
          files_(description.files),
          rows_(description, tokens(), heads_.causal ? "causal" : "") {
        if (tokens() > Keys::kLargest) description.keys.fail("seq_len", "seq_len and text_len cannot fit in memory");
        HeadExchange::Layout q{&shards_, heads_.dtype, heads_.heads, heads_.dim, {}};
        HeadExchange::Layout kv{&shards_, heads_.dtype, heads_.kv_heads, heads_.dim, {}};
        for (int rank = 0; rank < shards_.ranks(); ++rank) {
            // A rank gets every KV head that one of its query heads reads, so a KV head may go to several.
            const Range own = even_part(heads_.heads, shards_.ranks(), rank);
            q.owned.push_back(own);
            kv.owned.push_back(own.size() > 0 ? Range{own.begin / heads_.per_kv(), ceil_div(own.end, heads_.per_kv())}
                                              : Range{});
        }
        exchanges_ = {{"q", q, format_}, {"k", kv, format_}, {"v", kv, format_}};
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
            spec.generate = in_sequence(spec.generate, spec.shape[1] * spec.shape[2], rank,
                                        spec.name == "q" && rows_.distinct() > 0);
        }
        return specs;
    }

    std::vector<OutputSpec> outputs(int rank) const override {
        return {{kMainOutput, {rows(rank), heads_.heads * heads_.dim}, heads_.dtype}};
    }
    int64_t rows(int rank) const override { return shards_.of(rank).size() + text_.length; }
    int64_t golden_bytes() const override { return heads_.golden_bytes(tokens()); }

    void check_inputs(const Inputs& inputs, int rank) const override {
        for (const InputSpec& spec : inputs.specs(rank)) {
            std::vector<float> own(spec.shape[1] * spec.shape[2]);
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

    std::vector<BufferSpec> workspace(int rank) const override {
        std::vector<BufferSpec> specs{{"attended", tokens() * exchanges_[0].own_token_bytes(rank)}};
        for (size_t i = 0; i < kOperands.size(); ++i) {
            exchanges_[i].reserve_outward(specs, rank);
            specs.push_back({gathered_name(i), tokens() * exchanges_[i].own_token_bytes(rank)});
        }
        for (const Piece& part : pieces(rank)) exchanges_[0].reserve_return(specs, part.name, part.local.size());
        specs.push_back(offsets_buffer({0, shards_.total() + text_.valid, tokens()}));
        return specs;
    }

    void run(Execution& execution) const override {
        gather_heads(execution);
        attend(execution);
        return_tokens(execution);
    }

    Work work(int rank) const override {
        const auto length = static_cast<double>(tokens());
        const double per_query = heads_.flops(heads_.causal ? (length + 1) / 2 : length);
        const auto own_heads = static_cast<double>(exchanges_[0].owned(rank).size());
        const int64_t golden_rows = rows_.all() ? rows(rank) : rows_.golden_rows();
        const auto kv_heads = static_cast<double>(rows_.all() ? heads_.kv_heads : exchanges_[1].owned(rank).size());
        const double goldens = format_ ? 2 : 1;
        return {.flops = per_query * length * own_heads,
                .golden_flops = (goldens + 2) / 3 * per_query * static_cast<double>(golden_rows) *
                                (rows_.all() ? static_cast<double>(heads_.heads) : own_heads),
                .golden_values = goldens * 2 * length * kv_heads * static_cast<double>(heads_.dim),
                .golden_elements = golden_rows * heads_.heads * heads_.dim,
                .golden_terms = format_ ? 5 : 4};
    }

    Expectations expect(const Inputs& inputs, int rank, const golden::Arithmetic& arithmetic) const override {
        if (!rows_.all()) return expect_from(expect_part(inputs, {}, arithmetic), 1, inputs, rank);
        std::vector<int64_t> queries(rows(rank));
        for (int64_t row = 0; row < rows(rank); ++row) queries[row] = token_of(rank, row);
        return shaped(golden_of(inputs, queries, {0, heads_.heads}, arithmetic), rank);
    }

    std::unique_ptr<RowSample> sample(const Inputs& inputs, int rank, std::span<const int64_t> rows) const override {
        const auto place = [this, rank](int64_t row) {
            return golden::RowPlace{0, token_of(rank, row / heads_.heads), row % heads_.heads};
        };
        return sample_attention({unsharded(inputs, {0, heads_.heads}, {}, format_), place}, rows);
    }

    bool splits_golden() const override { return !rows_.all(); }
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
            const int64_t golden = chosen.row_of[token_of(rank, row)];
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
        // The gathered sequence has the padding last.
        for (int64_t& query : queries) {
            query += padding().holds(query) ? tokens() - padding().end : query >= padding().end ? -padding().size() : 0;
        }
        return queries;
    }

  private:
    // Rows of a rank's own tensors, and where they lie in the gathered sequence.
    struct Piece {
        std::string name;
        Range local;
        int64_t gathered;
    };

    int64_t tokens() const { return shards_.total() + text_.length; }
    static std::string gathered_name(size_t operand) { return std::string(kOperands[operand]) + " gathered"; }

    // The gathered sequence always ends with the padding, so that cu_seqlens can set it apart.
    std::array<Piece, 3> pieces(int rank) const {
        const Range shard = shards_.of(rank);
        const int64_t text = text_.text_start(shard.size());
        return {{{"image",
                  {text_.image_start(), text_.image_start() + shard.size()},
                  (text_.first ? text_.valid : 0) + shard.begin},
                 {"text", {text, text + text_.valid}, text_.first ? 0 : shards_.total()},
                 {"padding", {text + text_.valid, text + text_.length}, shards_.total() + text_.valid}}};
    }

    // Tokens are numbered as the user sees the whole sequence.
    Range text() const { return {text_.text_start(shards_.total()), text_.text_start(shards_.total()) + text_.length}; }
    Range padding() const { return {text().begin + text_.valid, text().end}; }

    int64_t token_of(int rank, int64_t row) const {
        const int64_t own_text = text_.text_start(shards_.of(rank).size());
        return Range{own_text, own_text + text_.length}.holds(row) ? text().begin + row - own_text
                                                                   : row + shards_.of(rank).begin;
    }

    // Text and distinct queries are drawn as if by a rank outside the job, the same for a whole group.
    Generator in_sequence(const Generator& generate, int64_t token_length, int rank, bool distinct) const {
        return [=, this](const Draw& draw, std::span<double> values) {
            const int outsider = (1 << 30) + draw.first_rank;
            generate_by_token(generate, draw, values, token_length, [&](int64_t row) {
                const int64_t token = token_of(rank, row);
                if (distinct) return Draw{draw.seed, outsider, draw.first_rank, rows_.distinct_at(draw.seed, token)};
                if (text().holds(token)) return Draw{draw.seed, outsider, draw.first_rank, token - text().begin};
                return Draw{draw.seed, draw.rank, draw.first_rank, row - text_.image_start()};
            });
        };
    }

    void gather_heads(Execution& execution) const {
        const int rank = execution.transport().rank();
        const auto own = pieces(rank);
        const auto local = [&](size_t i, const Piece& part) {
            return execution.buffer(kOperands[i]) + part.local.begin * exchanges_[i].token_bytes();
        };
        const auto gathered = [&](size_t i, int64_t row) {
            return execution.buffer(gathered_name(i)) + row * exchanges_[i].own_token_bytes(rank);
        };
        const int64_t image = pieces(0)[0].gathered;
        Messages messages;
        for (size_t i = 0; i < kOperands.size(); ++i) {
            exchanges_[i].start_outward(execution, local(i, own[0]), gathered(i, image), messages);
        }
        exchange_in_order(schedule_, execution.transport(), messages);
        for (size_t i = 0; i < kOperands.size(); ++i) {
            exchanges_[i].finish_outward(execution, gathered(i, image));
            for (const Piece& text : {own[1], own[2]}) {
                exchanges_[i].take_heads(execution, rank, local(i, text), text.local.size(),
                                         gathered(i, text.gathered));
            }
        }
    }

    void attend(Execution& execution) const {
        const int rank = execution.transport().rank();
        const Range own = exchanges_[0].owned(rank);
        if (own.size() == 0) return;
        kernels::AttentionArgs args = heads_.kernel_args();
        args.q = execution.buffer(gathered_name(0));
        args.k = execution.buffer(gathered_name(1));
        args.v = execution.buffer(gathered_name(2));
        args.out = execution.buffer("attended");
        args.q_strides = args.out_strides = {0, own.size() * heads_.dim, heads_.dim};
        args.k_strides = args.v_strides = {0, exchanges_[1].owned(rank).size() * heads_.dim, heads_.dim};
        args.q_len = args.kv_len = static_cast<int>(tokens());
        args.heads = static_cast<int>(own.size());
        args.first_head = static_cast<int>(own.begin % heads_.per_kv());
        if (text_.valid < text_.length) {
            args.cu_seqlens = reinterpret_cast<const int32_t*>(execution.buffer("cu_seqlens"));
            args.sequences = 2;
            args.longest_sequence =
                static_cast<int>(std::max(shards_.total() + text_.valid, text_.length - text_.valid));
        }
        execution.launch("attention", args);
    }

    void return_tokens(Execution& execution) const {
        const HeadExchange& exchange = exchanges_[0];
        const auto own = pieces(execution.transport().rank());
        Messages messages;
        for (size_t i = 0; i < own.size(); ++i) {
            const auto rows_for = [&](int peer) {
                const Piece part = pieces(peer)[i];
                return Range{part.gathered, part.gathered + part.local.size()};
            };
            exchange.start_return(execution, own[i].name, execution.buffer("attended"), rows_for, messages);
        }
        exchange_in_order(schedule_, execution.transport(), messages);
        for (const Piece& part : own) {
            exchange.finish_return(execution, part.name, part.local.size(),
                                   execution.buffer("out") + part.local.begin * exchange.token_bytes());
        }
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
        Expectation result = golden::attention(unsharded(inputs, heads, arithmetic, format_).with_queries(queries));
        if (!format_) return result;
        golden::AttentionProblem unquantized = unsharded(inputs, heads, arithmetic, std::nullopt).with_queries(queries);
        unquantized.values_only = true;
        result.model = std::exchange(result.exact, golden::attention(unquantized).exact);
        return result;
    }

    golden::AttentionProblem unsharded(const Inputs& inputs, Range heads, const golden::Arithmetic& arithmetic,
                                       std::optional<DType> format) const {
        const auto reader = [&inputs, format, this](const char* name, int64_t first_head) {
            return [&inputs, format, name, first_head, this](int64_t, int64_t token, int64_t head,
                                                             std::span<float> values) {
                const bool is_text = text().holds(token);
                const int holder = is_text ? 0 : shards_.holder_of(token - text_.image_start());
                const int64_t row = is_text ? text_.text_start(shards_.of(0).size()) + token - text().begin
                                            : token - shards_.of(holder).begin;
                inputs.read(name, holder, (row * inputs.spec(name, holder).shape[1] + first_head + head) * heads_.dim,
                            values);
                if (format && !is_text) golden::Quantizer{*format}.round_trip(values, heads_.dtype);
            };
        };
        golden::AttentionProblem problem = heads_.golden_problem(arithmetic);
        problem.q_len = problem.kv_len = tokens();
        problem.heads = heads.size();
        problem.first_head = heads.begin;
        problem.q = reader("q", heads.begin);
        problem.k = reader("k", 0);
        problem.v = reader("v", 0);
        problem.span = [this](int64_t query) {
            const Range seen = padding().holds(query) ? padding() : Range{0, text_.first ? tokens() : padding().begin};
            return Range{seen.begin, heads_.causal ? std::min(seen.end, query + 1) : seen.end};
        };
        if (!text_.first || padding().size() == 0) return problem;
        problem.bias = [this](int64_t, int64_t query, int64_t, std::span<double> bias) {
            if (!padding().holds(query)) {
                std::fill(bias.begin() + padding().begin, bias.begin() + padding().end, -HUGE_VAL);
            }
        };
        return problem;
    }

    Text text_;
    Shards shards_;
    Heads heads_;
    Schedule schedule_;
    std::optional<DType> format_;
    std::vector<InputSpec> inputs_;
    const InputFiles& files_;
    QueryRows rows_;
    std::vector<HeadExchange> exchanges_;  // of q, k and v; the output returns as q came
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
    keys.insert(keys.end(), QueryRows::keys().begin(), QueryRows::keys().end());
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
        .arithmetic = attention_arithmetic_keys(),
        .make =
            [](Description& description) { return with_batch_axis(description, "q", make_operator<UlyssesAttention>); },
        // Attention takes nearly all of the time.
        .probe = Heads::probe,
        .stage_checks = {copy_check(), quantize_check(), sum_check(), attention_check()},
        .faults = concatenated({copy_faults(), quantizer_faults(), attention_faults()}),
        .baseline = narrow_attention(),
        .model = attention_model};
}

}  // namespace rankcheck
