#include "ops/ring_place.h"

#include "ops/gradients.h"
#include "ops/lse.h"

namespace rankcheck {
namespace {

constexpr const char* kLseByToken = "lse by token";

std::function<Range(int)> rows_by_rank(const HeadExchange& exchange) {
    return [&exchange](int peer) { return exchange.tokens(peer); };
}

}  // namespace

RingPlace::RingPlace(const RingLayout& layout, const Heads& heads, Schedule schedule, Results results, int rank)
    : layout_(layout),
      heads_(heads),
      schedule_(schedule),
      results_(results),
      rank_(rank),
      first_rank_(layout.first_rank_of(layout.place_of(rank))),
      steps_(layout, heads, rank, results == Results::Gradients) {
    for (size_t index = 0; trades() && index < layout.pieces(rank).size(); ++index) {
        const int64_t first = pieces_.empty() ? 0 : pieces_.back().local.end;
        Piece& piece = pieces_.emplace_back(
            Piece{index == 0 ? "tokens" : "late tokens", {first, first + layout.pieces(rank)[index].size()}});
        for (int peer = first_rank_; peer < first_rank_ + layout.degree(); ++peer) {
            piece.of_ranks.push_back(layout.pieces(peer)[index]);
        }
    }
}

std::vector<RingPlace::Traded> RingPlace::operands() const {
    std::vector<Traded> all = {{"q", false, heads_.dtype, heads_.dim},
                               {"k", true, heads_.dtype, heads_.dim},
                               {"v", true, heads_.dtype, heads_.v_dim}};
    if (results_ == Results::Gradients) all.push_back({"dout", false, heads_.dtype, heads_.v_dim});
    return all;
}

std::vector<RingPlace::Traded> RingPlace::forward_results() const {
    std::vector<Traded> all;
    if (results_ != Results::Gradients) all.push_back({kMainOutput, false, heads_.dtype, heads_.v_dim});
    if (results_ == Results::OutAndLse) all.push_back({kLseByToken, false, DType::Fp32, 1});
    return all;
}

HeadExchange RingPlace::exchange(const Traded& tensor, const Piece& piece) const {
    const std::vector<Range> shares = shares_of_heads(heads_.heads, layout_.degree());
    return {fmt::format("{} of the {}", tensor.name, piece.name),
            {piece.of_ranks, tensor.dtype, tensor.of_kv_heads ? heads_.kv_heads : heads_.heads, tensor.dim,
             tensor.of_kv_heads ? kv_heads_read(shares, heads_.per_kv()) : shares, first_rank_}};
}

GradientReturn RingPlace::gradient_return(size_t gradient, const Piece& piece) const {
    return {kGradients[gradient], exchange(operands()[gradient], piece).layout()};
}

std::byte* RingPlace::gathered(Execution& execution, const std::string& name) const {
    return execution.buffer(trades() ? name + " gathered" : name);
}

std::vector<BufferSpec> RingPlace::workspace() const {
    const int64_t length = layout_.length(layout_.place_of(rank_));
    std::vector<BufferSpec> specs = steps_.workspace();
    specs.push_back(floats_buffer(kAttendedLse, {length, steps_.heads().size()}));
    if (attended_name() != kMainOutput) {
        specs.push_back(
            {attended_name(), elements({length, steps_.heads().size(), heads_.v_dim, size_of(heads_.dtype)})});
    }
    if (!trades()) return specs;
    if (results_ == Results::OutAndLse) {
        specs.push_back(floats_buffer(kLseByToken, {layout_.rows(rank_), heads_.heads}));
    }
    for (const Traded& tensor : operands()) {
        specs.push_back(
            {tensor.name + " gathered", elements({length, exchange(tensor, pieces_[0]).own_token_bytes(rank_)})});
    }
    for (const Piece& piece : pieces_) {
        for (const Traded& tensor : operands()) exchange(tensor, piece).reserve_outward(specs, rank_);
        for (const Traded& tensor : forward_results()) {
            exchange(tensor, piece).reserve_return(specs, "rows", piece.local.size());
        }
        for (size_t i = 0; results_ == Results::Gradients && i < kGradients.size(); ++i) {
            gradient_return(i, piece).reserve(specs, piece.name, piece.local.size());
        }
    }
    return specs;
}

void RingPlace::run(Execution& execution, const kernels::AttentionArgs& scores) const {
    if (trades()) gather(execution);
    RingSteps::Tensors tensors{gathered(execution, "q"), gathered(execution, "k"), gathered(execution, "v"),
                               execution.buffer(attended_name()), execution.floats(kAttendedLse)};
    steps_.forward(execution, scores, tensors);
    if (results_ != Results::Gradients) return return_results(execution);
    tensors.dout = gathered(execution, "dout");
    return_gradients(execution, steps_.backward(execution, scores, tensors));
}

void RingPlace::gather(Execution& execution) const {
    Messages messages;
    for (const Piece& piece : pieces_) {
        for (const Traded& tensor : operands()) {
            const HeadExchange own = exchange(tensor, piece);
            own.start_outward(execution, execution.buffer(tensor.name) + piece.local.begin * own.token_bytes(),
                              gathered(execution, tensor.name), messages);
        }
    }
    exchange_in_order(schedule_, execution.transport(), messages);
}

void RingPlace::return_results(Execution& execution) const {
    Messages messages;
    for (const Piece& piece : pieces_) {
        for (const Traded& tensor : forward_results()) {
            const HeadExchange own = exchange(tensor, piece);
            own.start_return(execution, "rows",
                             execution.buffer(tensor.name == kMainOutput ? attended_name() : kAttendedLse),
                             rows_by_rank(own), messages);
        }
    }
    if (trades()) exchange_in_order(schedule_, execution.transport(), messages);
    for (const Piece& piece : pieces_) {
        for (const Traded& tensor : forward_results()) {
            const HeadExchange own = exchange(tensor, piece);
            own.finish_return(execution, "rows", piece.local.size(),
                              execution.buffer(tensor.name) + piece.local.begin * own.token_bytes());
        }
    }
    if (results_ != Results::OutAndLse) return;
    const int64_t bytes = size_of(DType::Fp32);
    const int64_t rows = layout_.rows(rank_);
    execution.launch("transpose", kernels::CopyArgs{.source = execution.buffer(trades() ? kLseByToken : kAttendedLse),
                                                    .target = execution.buffer(kLseOutput),
                                                    .source_pitch = {.middle = bytes, .inner = heads_.heads * bytes},
                                                    .target_pitch = {.middle = rows * bytes, .inner = bytes},
                                                    .middle = heads_.heads,
                                                    .inner = rows,
                                                    .run = bytes});
}

void RingPlace::return_gradients(Execution& execution, const std::array<const float*, 3>& sums) const {
    const std::vector<Traded> tensors = operands();
    const auto token_elements = [&](size_t i) {
        return (tensors[i].of_kv_heads ? heads_.kv_heads : heads_.heads) * tensors[i].dim;
    };
    for (size_t i = 0; !trades() && i < sums.size(); ++i) {
        execution.launch("round", rounding_of(sums[i], layout_.rows(rank_) * token_elements(i), heads_.dtype,
                                              execution.buffer(kGradients[i])));
    }
    if (!trades()) return;
    Messages messages;
    for (const Piece& piece : pieces_) {
        const auto rows_for = [&](int peer) { return piece.of_ranks[peer - first_rank_]; };
        for (size_t i = 0; i < sums.size(); ++i) {
            gradient_return(i, piece).start(execution, piece.name, sums[i], rows_for, messages);
        }
    }
    exchange_in_order(schedule_, execution.transport(), messages);
    for (const Piece& piece : pieces_) {
        for (size_t i = 0; i < sums.size(); ++i) {
            gradient_return(i, piece).finish(
                execution, piece.name, piece.local.size(),
                execution.buffer(kGradients[i]) + piece.local.begin * token_elements(i) * size_of(heads_.dtype));
        }
    }
}

}  // namespace rankcheck
