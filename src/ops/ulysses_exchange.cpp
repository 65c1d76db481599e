// Sequence to heads and back. It only moves data, so both trips are compared bit for bit.
#include "core/parallel.h"
#include "ops/batched.h"
#include "ops/ulysses.h"

namespace rankcheck {
namespace {

HeadExchange::Layout exchange_layout(const Description& description, const Shards& shards) {
    const auto file = description.file_shape("x", {"tokens", "heads", "head_dim"});
    HeadExchange::Layout layout{shards.ranges(),
                                description.dtype,
                                description.extent("heads", int64_t{2} * description.ranks, file[1]),
                                description.extent("head_dim", 64, file[2]),
                                {}};
    elements({shards.total(), layout.heads, layout.head_dim});
    layout.owned = shares_of_heads(layout.heads, description.ranks);
    return layout;
}

class ExchangedTokens final : public RowGoldens {
  public:
    ExchangedTokens(const Shards& shards, const HeadExchange::Layout& layout, const Inputs& inputs, int rank)
        : shards_(shards), layout_(layout), inputs_(inputs), heads_(layout.owned[rank]) {}

    // out[token, h, d] = x of the token's rank [token - its first, first own head + h, d]
    Expectations expect(Range tokens, Part /*part*/) override {
        const int64_t dim = layout_.head_dim;
        Expectation result{.dtype = layout_.dtype,
                           .shape = {tokens.size(), heads_.size(), dim},
                           .axes = {"token", "head", "channel"},
                           .bit_exact = true,
                           .row_length = dim};
        result.exact.resize(elements(result.shape));
        result.bound.resize(result.exact.size());
        parallel_for(heads_.size() > 0 ? tokens.size() : 0, [&](int64_t row) {
            const int holder = shards_.holder_of(tokens.begin + row);
            const int64_t token = tokens.begin + row - shards_.of(holder).begin;
            std::vector<float> values(heads_.size() * dim);
            inputs_.read("x", holder, (token * layout_.heads + heads_.begin) * dim, values);
            std::copy(values.begin(), values.end(), result.exact.begin() + row * std::ssize(values));
        });
        return Expectations(std::move(result));
    }

  private:
    const Shards& shards_;
    const HeadExchange::Layout& layout_;
    const Inputs& inputs_;
    Range heads_;
};

class UlyssesExchange final : public Operator {
  public:
    explicit UlyssesExchange(const Description& description)
        : shards_(description, "x", 0),
          layout_(exchange_layout(description, shards_)),
          exchange_("x", layout_),
          schedule_(read_schedule(description.keys)),
          x_(description.input("x", {0, layout_.heads, layout_.head_dim}, Role::Payload, layout_.head_dim,
                               layout_.heads * layout_.head_dim)) {}

    std::vector<InputSpec> inputs(int rank) const override {
        InputSpec x = x_;
        x.shape[0] = shards_.of(rank).size();
        return {x};
    }

    std::vector<OutputSpec> outputs(int rank) const override {
        return {{kMainOutput, gathered_shape(rank), layout_.dtype},
                {.name = "back",
                 .shape = inputs(rank).front().shape,
                 .dtype = layout_.dtype,
                 .copy_of = "x",
                 .axes = {"token", "head", "channel"}}};
    }

    std::vector<BufferSpec> workspace(int rank) const override {
        std::vector<BufferSpec> specs;
        exchange_.reserve_outward(specs, rank);
        exchange_.reserve_return(specs, "tokens", shards_.of(rank).size());
        return specs;
    }

    Work work(int rank) const override {
        const int64_t gathered = elements(gathered_shape(rank));
        return {.bytes = static_cast<double>(shards_.of(rank).size() * exchange_.token_bytes()),
                .golden_values = static_cast<double>(gathered),
                .golden_elements = gathered};
    }

    void run(Execution& execution) const override {
        Transport& transport = execution.transport();
        Messages outward;
        exchange_.start_outward(execution, execution.buffer("x"), execution.buffer("out"), outward);
        exchange_in_order(schedule_, transport, outward);

        Messages back;
        exchange_.start_return(
            execution, "tokens", execution.buffer("out"), [this](int peer) { return shards_.of(peer); }, back);
        exchange_in_order(schedule_, transport, back);
        exchange_.finish_return(execution, "tokens", shards_.of(transport.rank()).size(), execution.buffer("back"));
    }

    Expectations expect(const Inputs& inputs, int rank, const golden::Arithmetic& arithmetic) const override {
        return row_goldens(inputs, rank, arithmetic)->expect({0, shards_.total()});
    }

    bool has_row_goldens() const override { return true; }
    std::unique_ptr<RowGoldens> row_goldens(const Inputs& inputs, int rank,
                                            const golden::Arithmetic& /*arithmetic*/) const override {
        return std::make_unique<ExchangedTokens>(shards_, layout_, inputs, rank);
    }

  private:
    Shape gathered_shape(int rank) const { return {shards_.total(), layout_.owned[rank].size(), layout_.head_dim}; }

    Shards shards_;
    HeadExchange::Layout layout_;
    HeadExchange exchange_;
    Schedule schedule_;
    InputSpec x_;
};

}  // namespace

OperatorType ulysses_exchange_type() {
    std::vector<KeyHelp> keys = Shards::keys();
    keys.insert(keys.end(),
                {batch_key(), {"heads", "in all; the first ranks get one more"}, {"head_dim", "values in a head"}});
    return {
        .name = "ulysses_exchange",
        .summary = "sequence to heads and back, bit for bit",
        .communicates = true,
        .moves_only = true,
        .keys = keys,
        .rival_keys = Shards::length_keys(),
        .opt_in_keys = {"batch"},
        .tensor_keys = {"batch", "seq_len", "shard_len", "shards", "heads", "head_dim"},
        .inputs = {"x"},
        .make =
            [](Description& description) { return with_batch_axis(description, "x", make_operator<UlyssesExchange>); },
        .probe =
            [](int ranks) {
                return TimingProbe{"ulysses_exchange",
                                   {fmt::format("ranks={}", ranks), fmt::format("heads={}", ranks)},
                                   "shard_len",
                                   {"head_dim"}};
            },
        .stage_checks = {copy_check()},
        .faults = copy_faults()};
}

}  // namespace rankcheck
