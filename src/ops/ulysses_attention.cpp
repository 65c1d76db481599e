// Exchange, attention over each rank's own heads, and exchange back. Text tokens are on every rank and never sent out.
#include <array>
#include <cmath>

#include "golden/quantizer.h"
#include "ops/declarations.h"
#include "ops/heads.h"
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
          files_(description.files) {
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
    }

    std::vector<InputSpec> inputs(int rank) const override {
        std::vector<InputSpec> specs = inputs_;
        for (InputSpec& spec : specs) {
            spec.shape[0] = rows(rank);
            spec.generate = with_shared_text(spec.generate, spec.shape[1] * spec.shape[2], shards_.of(rank).size());
        }
        return specs;
    }

    Shape output_shape(int rank) const override { return {rows(rank), heads_.heads * heads_.dim}; }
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
        for (const Part& part : parts(rank)) exchanges_[0].reserve_return(specs, part.name, part.local.size());
        Bytes offsets(3 * sizeof(int32_t));
        store(DType::Int32, offsets.data(), 1, static_cast<double>(shards_.total() + text_.valid));
        store(DType::Int32, offsets.data(), 2, static_cast<double>(tokens()));
        specs.push_back({"cu_seqlens", std::ssize(offsets), offsets});
        return specs;
    }

    void run(Execution& execution) const override {
        gather_heads(execution);
        attend(execution);
        return_tokens(execution);
    }

    Expectation expect(const Inputs& inputs, int rank, const golden::Arithmetic& arithmetic) const override {
        Expectation result = attention_of(inputs, rank, arithmetic, format_);
        if (format_) {
            result.model = std::move(result.exact);
            result.exact = attention_of(inputs, rank, arithmetic, std::nullopt).exact;
        }
        result.shape = output_shape(rank);
        result.axes = {"token", "column"};
        result.block_name = "head";
        result.block_length = heads_.dim;
        return result;
    }

  private:
    // Rows of a rank's own tensors, and where they lie in the gathered sequence.
    struct Part {
        std::string name;
        Range local;
        int64_t gathered;
    };

    int64_t tokens() const { return shards_.total() + text_.length; }
    int64_t rows(int rank) const { return shards_.of(rank).size() + text_.length; }
    static std::string gathered_name(size_t operand) { return std::string(kOperands[operand]) + " gathered"; }

    // The gathered sequence always ends with the padding, so that cu_seqlens can set it apart.
    std::array<Part, 3> parts(int rank) const {
        const Range shard = shards_.of(rank);
        const int64_t text = text_.text_start(shard.size());
        return {{{"image",
                  {text_.image_start(), text_.image_start() + shard.size()},
                  (text_.first ? text_.valid : 0) + shard.begin},
                 {"text", {text, text + text_.valid}, text_.first ? 0 : shards_.total()},
                 {"padding", {text + text_.valid, text + text_.length}, shards_.total() + text_.valid}}};
    }

    // Text is drawn as if by a rank outside the job, the same for a whole group.
    Generator with_shared_text(const Generator& generate, int64_t token, int64_t shard) const {
        const Range text{text_.text_start(shard) * token, (text_.text_start(shard) + text_.length) * token};
        const int64_t image_start = text_.image_start() * token;
        return [=](const Draw& draw, std::span<double> values) {
            constexpr int kTextRank = 1 << 30;
            for (int64_t done = 0, count = 0; done < std::ssize(values); done += count) {
                const int64_t at = draw.offset + done;
                count = std::min(std::ssize(values) - done, token - at % token);
                const Draw from = text.holds(at)
                                      ? Draw{draw.seed, kTextRank + draw.first_rank, draw.first_rank, at - text.begin}
                                      : Draw{draw.seed, draw.rank, draw.first_rank, at - image_start};
                generate(from, values.subspan(done, count));
            }
        };
    }

    void gather_heads(Execution& execution) const {
        const int rank = execution.transport().rank();
        const auto own = parts(rank);
        const auto local = [&](size_t i, const Part& part) {
            return execution.buffer(kOperands[i]) + part.local.begin * exchanges_[i].token_bytes();
        };
        const auto gathered = [&](size_t i, int64_t row) {
            return execution.buffer(gathered_name(i)) + row * exchanges_[i].own_token_bytes(rank);
        };
        const int64_t image = parts(0)[0].gathered;
        Messages messages;
        for (size_t i = 0; i < kOperands.size(); ++i) {
            exchanges_[i].start_outward(execution, local(i, own[0]), gathered(i, image), messages);
        }
        exchange_in_order(schedule_, execution.transport(), messages);
        for (size_t i = 0; i < kOperands.size(); ++i) {
            exchanges_[i].finish_outward(execution, gathered(i, image));
            for (const Part& text : {own[1], own[2]}) {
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
        args.q_strides = {0, own.size() * heads_.dim, heads_.dim};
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
        const auto own = parts(execution.transport().rank());
        Messages messages;
        for (size_t i = 0; i < own.size(); ++i) {
            const auto rows_for = [&](int peer) {
                const Part part = parts(peer)[i];
                return Range{part.gathered, part.gathered + part.local.size()};
            };
            exchange.start_return(execution, own[i].name, execution.buffer("attended"), rows_for, messages);
        }
        exchange_in_order(schedule_, execution.transport(), messages);
        for (const Part& part : own) {
            exchange.finish_return(execution, part.name, part.local.size(),
                                   execution.buffer("out") + part.local.begin * exchange.token_bytes());
        }
    }

    // Unsharded attention for one rank's rows. Tokens are numbered as the user sees the whole sequence.
    Expectation attention_of(const Inputs& inputs, int rank, const golden::Arithmetic& arithmetic,
                             std::optional<DType> format) const {
        const Range text{text_.text_start(shards_.total()), text_.text_start(shards_.total()) + text_.length};
        const auto token_of = [&](int64_t row) {
            const int64_t own_text = text_.text_start(shards_.of(rank).size());
            return Range{own_text, own_text + text_.length}.holds(row) ? text.begin + row - own_text
                                                                       : row + shards_.of(rank).begin;
        };
        const auto fetch = [&](const char* name, int64_t token, int64_t head, std::span<float> values) {
            const int holder = text.holds(token) ? rank : shards_.holder_of(token - text_.image_start());
            const int64_t row = text.holds(token) ? text_.text_start(shards_.of(rank).size()) + token - text.begin
                                                  : token - shards_.of(holder).begin;
            inputs.read(name, holder, (row * inputs.spec(name, holder).shape[1] + head) * heads_.dim, values);
            if (format && !text.holds(token)) golden::Quantizer{*format}.round_trip(values, heads_.dtype);
        };
        const Range padding{text.begin + text_.valid, text.end};

        golden::AttentionProblem problem = heads_.golden_problem(arithmetic);
        problem.q_len = rows(rank);
        problem.kv_len = tokens();
        problem.q = [&](int64_t, int64_t row, int64_t head, std::span<float> values) {
            fetch("q", token_of(row), head, values);
        };
        problem.k = [&](int64_t, int64_t token, int64_t head, std::span<float> values) {
            fetch("k", token, head, values);
        };
        problem.v = [&](int64_t, int64_t token, int64_t head, std::span<float> values) {
            fetch("v", token, head, values);
        };
        problem.bias = [&](int64_t, int64_t row, int64_t, std::span<double> bias) {
            const int64_t query = token_of(row);
            for (int64_t key = 0; key < tokens(); ++key) {
                if (padding.holds(query) != padding.holds(key) || (heads_.causal && key > query)) bias[key] = -HUGE_VAL;
            }
        };
        return golden::attention(problem);
    }

    Text text_;
    Shards shards_;
    Heads heads_;
    Schedule schedule_;
    std::optional<DType> format_;
    std::vector<InputSpec> inputs_;
    const InputFiles& files_;
    std::vector<HeadExchange> exchanges_;  // of q, k and v; the output returns as q came
};

}  // namespace

OperatorType ulysses_attention_type() {
    std::vector<KeyHelp> keys = Shards::keys();
    keys.insert(keys.end(), Heads::keys().begin(), Heads::keys().end());
    keys.insert(keys.end(), {{"text_len", "tokens that every rank holds"},
                             {"text_valid", "text tokens before the padding (default: all)"},
                             {"text_first", "the text comes before the image tokens"},
                             {"exchange_format", "none, fp8_e4m3, fp8_e5m2 or int8"}});
    return {.name = "ulysses_attention",
            .summary = "sequence-parallel attention: exchange, attention, exchange",
            .communicates = true,
            .keys = keys,
            .inputs = {"q", "k", "v"},
            .arithmetic = attention_arithmetic_keys(),
            .make = [](Description& description) -> std::unique_ptr<Operator> {
                return std::make_unique<UlyssesAttention>(description);
            }};
}

}  // namespace rankcheck
