#include "ops/ulysses_steps.h"

#include "kernels/attention_backward.h"
#include "ops/gradients.h"
#include "ops/packing.h"

namespace rankcheck {
namespace {

constexpr std::array kOperands = {"q", "k", "v", "dout"};

std::string gathered_name(size_t operand) {
    return std::string(kOperands[operand]) + " gathered";
}

}  // namespace

UlyssesSteps::UlyssesSteps(const UlyssesSequence& sequence, const Heads& heads, Schedule schedule,
                           std::optional<DType> format, bool backward)
    : sequence_(sequence), heads_(heads), schedule_(schedule) {
    const Shards& shards = sequence.shards();
    const HeadExchange::Layout q{shards.ranges(), heads.dtype, heads.heads, heads.dim,
                                 shares_of_heads(heads.heads, shards.ranks())};
    const HeadExchange::Layout kv{q.tokens, heads.dtype, heads.kv_heads, heads.dim,
                                  kv_heads_read(q.owned, heads.per_kv())};
    exchanges_ = {{"q", q, format}, {"k", kv, format}, {"v", kv, format}};
    if (!backward) return;
    exchanges_.emplace_back("dout", q);
    for (size_t i = 0; i < kGradients.size(); ++i) returns_.emplace_back(kGradients[i], exchanges_[i].layout());
}

int64_t UlyssesSteps::gathered_elements(size_t operand, int rank) const {
    return sequence_.tokens() * exchanges_[operand].owned(rank).size() * heads_.dim;
}

std::vector<BufferSpec> UlyssesSteps::workspace(int rank) const {
    const int64_t tokens = sequence_.tokens();
    std::vector<BufferSpec> specs{{"attended", tokens * exchanges_[0].own_token_bytes(rank)}};
    for (size_t i = 0; i < exchanges_.size(); ++i) {
        exchanges_[i].reserve_outward(specs, rank);
        specs.push_back({gathered_name(i), tokens * exchanges_[i].own_token_bytes(rank)});
    }
    for (const UlyssesSequence::Piece& part : sequence_.pieces(rank)) {
        if (returns_.empty()) exchanges_[0].reserve_return(specs, part.name, part.local.size());
        for (const GradientReturn& each : returns_) each.reserve(specs, part.name, part.local.size());
    }
    specs.push_back(offsets_buffer({0, tokens - sequence_.padding().size(), tokens}));
    if (returns_.empty()) return specs;
    for (const char* name : {"attended lse", "delta"}) {
        specs.push_back(floats_buffer(name, {tokens, heads(rank).size()}));
    }
    for (size_t i = 0; i < returns_.size(); ++i) {
        specs.push_back(floats_buffer(sums_name(kGradients[i]), {gathered_elements(i, rank)}));
    }
    return specs;
}

void UlyssesSteps::run(Execution& execution) const {
    gather_heads(execution);
    if (heads(execution.transport().rank()).size() > 0) attend(execution);
    return_tokens(execution);
}

void UlyssesSteps::gather_heads(Execution& execution) const {
    const int rank = execution.transport().rank();
    const auto own = sequence_.pieces(rank);
    const auto local = [&](size_t i, const UlyssesSequence::Piece& part) {
        return execution.buffer(kOperands[i]) + part.local.begin * exchanges_[i].token_bytes();
    };
    const auto gathered = [&](size_t i, int64_t row) {
        return execution.buffer(gathered_name(i)) + row * exchanges_[i].own_token_bytes(rank);
    };
    const int64_t image = sequence_.pieces(0)[0].gathered;
    Messages messages;
    for (size_t i = 0; i < exchanges_.size(); ++i) {
        exchanges_[i].start_outward(execution, local(i, own[0]), gathered(i, image), messages);
    }
    exchange_in_order(schedule_, execution.transport(), messages);
    for (size_t i = 0; i < exchanges_.size(); ++i) {
        exchanges_[i].finish_outward(execution, gathered(i, image));
        for (const UlyssesSequence::Piece& text : {own[1], own[2]}) {
            exchanges_[i].take_heads(execution, rank, local(i, text), text.local.size(), gathered(i, text.gathered));
        }
    }
}

kernels::AttentionArgs UlyssesSteps::attention_call(Execution& execution) const {
    const int rank = execution.transport().rank();
    const Range own = heads(rank);
    const int64_t padding = sequence_.padding().size();
    kernels::AttentionArgs args = heads_.kernel_args();
    args.q = execution.buffer(gathered_name(0));
    args.k = execution.buffer(gathered_name(1));
    args.v = execution.buffer(gathered_name(2));
    args.out = execution.buffer("attended");
    args.q_strides = args.out_strides = {0, own.size() * heads_.dim, heads_.dim};
    args.k_strides = args.v_strides = {0, kv_heads(rank).size() * heads_.dim, heads_.dim};
    args.q_len = args.kv_len = static_cast<int>(sequence_.tokens());
    args.heads = static_cast<int>(own.size());
    args.first_head = static_cast<int>(own.begin % heads_.per_kv());
    if (padding > 0) {
        args.cu_seqlens = reinterpret_cast<const int32_t*>(execution.buffer(kOffsetsBuffer));
        args.sequences = 2;
        args.longest_sequence = args.most_keys = static_cast<int>(std::max(sequence_.tokens() - padding, padding));
    }
    return args;
}

void UlyssesSteps::attend(Execution& execution) const {
    kernels::AttentionArgs args = attention_call(execution);
    if (returns_.empty()) return execution.launch("attention", args);
    args.lse = execution.floats("attended lse");
    args.lse_strides = {0, args.heads, 1};
    execution.launch("attention", args);
    const auto sums = [&](size_t i) { return execution.floats(sums_name(kGradients[i])); };
    for (size_t i = 0; i < returns_.size(); ++i) {
        execution.launch("zero", zeros_in(sums(i), gathered_elements(i, execution.transport().rank())));
    }
    execution.launch("backward", kernels::AttentionBackwardArgs{.forward = args,
                                                                .dout = execution.buffer(gathered_name(3)),
                                                                .delta = execution.floats("delta"),
                                                                .dq = sums(0),
                                                                .dk = sums(1),
                                                                .dv = sums(2),
                                                                .deterministic = true});
}

void UlyssesSteps::return_tokens(Execution& execution) const {
    const auto own = sequence_.pieces(execution.transport().rank());
    Messages messages;
    for (size_t index = 0; index < own.size(); ++index) {
        const auto rows_for = [&](int peer) {
            const UlyssesSequence::Piece part = sequence_.pieces(peer)[index];
            return Range{part.gathered, part.gathered + part.local.size()};
        };
        if (returns_.empty()) {
            exchanges_[0].start_return(execution, own[index].name, execution.buffer("attended"), rows_for, messages);
        }
        for (size_t i = 0; i < returns_.size(); ++i) {
            returns_[i].start(execution, own[index].name, execution.floats(sums_name(kGradients[i])), rows_for,
                              messages);
        }
    }
    exchange_in_order(schedule_, execution.transport(), messages);
    for (const UlyssesSequence::Piece& part : own) {
        const auto rows_in = [&](const char* output, size_t operand) {
            return execution.buffer(output) + part.local.begin * exchanges_[operand].token_bytes();
        };
        if (returns_.empty()) {
            exchanges_[0].finish_return(execution, part.name, part.local.size(), rows_in(kMainOutput, 0));
        }
        for (size_t i = 0; i < returns_.size(); ++i) {
            returns_[i].finish(execution, part.name, part.local.size(), rows_in(kGradients[i], i));
        }
    }
}

}  // namespace rankcheck
