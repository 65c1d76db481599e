#include "ops/ring_steps.h"

#include "kernels/seal.h"
#include "ops/gradients.h"

namespace rankcheck {
namespace {

constexpr std::array kSides = {"k", "v"};

std::string transit_name(size_t side, int step) {
    return fmt::format("{} in transit {}", kSides[side], (step - 1) % 2);
}

std::string shares_name(size_t side) {
    return fmt::format("d{} of each step", kSides[side]);
}

std::string stage_at(std::string_view what, int step) {
    return fmt::format("{} in ring step {}", what, step);
}

int64_t floor_div(int64_t a, int64_t b) {
    return a / b - (a % b < 0 ? 1 : 0);
}

// Turns the call's window over the whole sequence into one over two runs of the same stride. False if that is empty.
bool narrow_window(kernels::AttentionArgs& call, const TokenRun& queries, const TokenRun& keys) {
    // Query t of its run sees the keys from t + least to t + most of theirs.
    const int64_t ahead = queries.first - keys.first;
    const Range all{1 - queries.rows.size(), keys.rows.size()};
    const int64_t least = call.left < 0 ? all.begin : std::max(all.begin, -floor_div(call.left - ahead, keys.stride));
    const int64_t most =
        call.right < 0 ? all.end - 1 : std::min(all.end - 1, floor_div(ahead + call.right, keys.stride));
    if (least > most) return false;
    const bool ends = most < all.end - 1;
    call.top_left = true;
    call.shift = static_cast<int>(ends ? most : least > all.begin ? least : 0);
    call.left = static_cast<int>(least > all.begin ? call.shift - least : -1);
    call.right = ends ? 0 : -1;
    return true;
}

}  // namespace

RingSteps::RingSteps(const RingLayout& layout, const Heads& heads, int rank, bool with_backward)
    : layout_(layout),
      heads_(heads),
      rank_(rank),
      place_(layout.place_of(rank)),
      with_backward_(with_backward),
      own_heads_(even_part(heads.heads, layout.degree(), rank % layout.degree())),
      own_kv_heads_(kv_heads_read({own_heads_}, heads.per_kv())[0]) {}

int RingSteps::neighbour(int direction) const {
    const int ranks = layout_.places() * layout_.degree();
    return (rank_ + direction * layout_.degree() + ranks) % ranks;
}

int64_t RingSteps::block_elements(size_t side, int step) const {
    return layout_.length(place_at(step)) * own_kv_heads_.size() * dim_of(side);
}

int64_t RingSteps::seal_offset(Pass pass, int step, size_t side, Moment moment) const {
    const int64_t block = int64_t{static_cast<int>(pass)} * layout_.places() + step;
    return ((block * 2 + static_cast<int64_t>(side)) * 2 + static_cast<int>(moment)) * kernels::kSealBytes;
}

int64_t RingSteps::share_offset(size_t side, int step, Share share) const {
    return (int64_t{3} * step + static_cast<int>(share)) * largest_block(side);
}

// Nothing has arrived at step 0, so its own share is what leaves. Its place for an arrival takes the finished sum.
float* RingSteps::share(Execution& execution, size_t side, int step, Share which) const {
    return execution.floats(shares_name(side)) +
           share_offset(side, step, step == 0 && which == Share::Leaving ? Share::Own : which);
}

std::vector<BufferSpec> RingSteps::workspace() const {
    const Shape rows = {layout_.length(place_), own_heads_.size()};
    const Shape outputs = {rows[0], rows[1], heads_.v_dim};
    std::vector<BufferSpec> specs = {{"seals", seal_offset(Pass::Backward, layout_.places(), 0, Moment::Came)},
                                     floats_buffer("part", outputs),
                                     floats_buffer("part's lse", rows),
                                     floats_buffer("merged", outputs),
                                     floats_buffer("merged lse", rows)};
    for (size_t side = 0; side < kSides.size(); ++side) {
        for (int step = 1; step < std::min(3, layout_.places()); ++step) {
            specs.push_back({transit_name(side, step), elements({largest_block(side), size_of(heads_.dtype)})});
        }
        if (with_backward_) {
            specs.push_back(floats_buffer(shares_name(side), {3, layout_.places(), largest_block(side)}));
        }
    }
    if (with_backward_) {
        specs.insert(specs.end(),
                     {floats_buffer("delta", rows), floats_buffer(sums_name("dq"), {rows[0], rows[1], heads_.dim})});
    }
    return specs;
}

void RingSteps::rotate(Execution& execution, Pass pass, const Tensors& tensors,
                       const std::function<void(int, const Block&)>& use,
                       const std::function<void(int, Messages&)>& add_messages,
                       const std::function<void(int)>& after) const {
    const auto bytes = [&](size_t side, int step) { return block_elements(side, step) * size_of(heads_.dtype); };
    const auto seal = [&](int step, size_t side, Moment moment) {
        return execution.buffer("seals") + seal_offset(pass, step, side, moment);
    };
    Block block = {tensors.k, tensors.v};
    for (int step = 0; step < layout_.places(); ++step) {
        const auto seal_block = [&](Moment moment) {
            for (size_t side = 0; layout_.places() > 1 && side < block.size(); ++side) {
                execution.launch(stage_at("seal", step),
                                 kernels::SealArgs{block[side], bytes(side, step), seal(step, side, moment),
                                                   step > 0 && moment == Moment::Came});
            }
        };
        Messages messages;
        Block next = {};
        for (size_t side = 0; step + 1 < layout_.places() && side < block.size(); ++side) {
            std::byte* target = execution.buffer(transit_name(side, step + 1));
            next[side] = target;
            messages.sends.push_back({neighbour(1), block[side], bytes(side, step), seal(step, side, Moment::Left)});
            messages.receives.push_back(
                {neighbour(-1), target, bytes(side, step + 1), seal(step + 1, side, Moment::Came)});
        }
        if (add_messages) add_messages(step, messages);
        seal_block(Moment::Came);
        const auto work = [&] { use(step, block); };
        messages.sends.empty() ? work() : execution.transport().exchange_during(messages, work);
        seal_block(Moment::Left);
        if (after) after(step);
        block = next;
    }
}

void RingSteps::for_each_call(const kernels::AttentionArgs& scores, const Tensors& tensors, int step,
                              const Block& block,
                              const std::function<void(kernels::AttentionArgs, Range, Range)>& visit) const {
    const auto strides = [](Range heads, int64_t dim) { return kernels::HeadStrides{0, heads.size() * dim, dim}; };
    for (const TokenRun& queries : layout_.runs(place_)) {
        for (const TokenRun& keys : layout_.runs(place_at(step))) {
            kernels::AttentionArgs call = scores;
            if (!narrow_window(call, queries, keys)) continue;
            call.q_strides = strides(own_heads_, heads_.dim);
            call.k_strides = strides(own_kv_heads_, heads_.dim);
            call.v_strides = strides(own_kv_heads_, heads_.v_dim);
            call.out_strides = strides(own_heads_, heads_.v_dim);
            call.lse_strides = strides(own_heads_, 1);
            call.q = tensors.q + queries.rows.begin * call.q_strides.token * size_of(heads_.dtype);
            call.k = block[0] + keys.rows.begin * call.k_strides.token * size_of(heads_.dtype);
            call.v = block[1] + keys.rows.begin * call.v_strides.token * size_of(heads_.dtype);
            call.q_len = static_cast<int>(queries.rows.size());
            call.kv_len = static_cast<int>(keys.rows.size());
            call.heads = static_cast<int>(own_heads_.size());
            call.first_head = static_cast<int>(own_heads_.begin % heads_.per_kv());
            visit(call, queries.rows, keys.rows);
        }
    }
}

void RingSteps::forward(Execution& execution, const kernels::AttentionArgs& scores, const Tensors& tensors) const {
    if (own_heads_.size() == 0) return;
    const auto dim = static_cast<int>(heads_.v_dim);
    float* part = execution.floats("part");
    float* part_lse = execution.floats("part's lse");
    float* merged = execution.floats("merged");
    float* merged_lse = execution.floats("merged lse");
    int64_t begun = 0;  // every query sees itself, so step 0 begins each run in turn
    const auto attend = [&](int step, const Block& block) {
        for_each_call(scores, tensors, step, block, [&](kernels::AttentionArgs call, Range queries, Range) {
            call.out = reinterpret_cast<std::byte*>(part);
            call.fp32_out = true;
            call.lse = part_lse;
            call.lse_gain = 1;
            execution.launch(stage_at("attention", step), call);
            const int64_t first = queries.begin * call.heads;
            const kernels::AttentionPart so_far{merged + first * dim, merged_lse + first};
            execution.launch(stage_at("merge", step),
                             kernels::MergeArgs{.earlier = queries.end <= begun ? so_far : kernels::AttentionPart{},
                                                .part = {part, part_lse},
                                                .out = reinterpret_cast<std::byte*>(merged + first * dim),
                                                .lse = merged_lse + first,
                                                .rows = queries.size() * call.heads,
                                                .dim = dim});
            begun = std::max(begun, queries.end);
        });
    };
    rotate(execution, Pass::Forward, tensors, attend, nullptr, nullptr);
    execution.launch("round", kernels::MergeArgs{.part = {merged, merged_lse},
                                                 .dtype = heads_.dtype,
                                                 .out = tensors.out,
                                                 .lse = tensors.lse,
                                                 .lse_gain = scores.lse_gain,
                                                 .rows = layout_.length(place_) * own_heads_.size(),
                                                 .dim = dim});
}

// The sums of the step before follow their block, and those of this step's block arrive.
void RingSteps::pass_gradients_on(Execution& execution, int step, Messages& messages) const {
    for (size_t side = 0; step > 0 && side < kSides.size(); ++side) {
        const auto bytes_of = [&](int at, Share which) {
            return reinterpret_cast<std::byte*>(share(execution, side, at, which));
        };
        const int own = step % layout_.places();
        messages.sends.push_back(
            {neighbour(1), bytes_of(step - 1, Share::Leaving), block_elements(side, step - 1) * size_of(DType::Fp32)});
        messages.receives.push_back(
            {neighbour(-1), bytes_of(own, Share::Arrived), block_elements(side, own) * size_of(DType::Fp32)});
    }
}

std::array<const float*, 3> RingSteps::backward(Execution& execution, const kernels::AttentionArgs& scores,
                                                const Tensors& tensors) const {
    float* dq = execution.floats(sums_name("dq"));
    const Share finished = layout_.places() > 1 ? Share::Arrived : Share::Own;
    const std::array<const float*, 3> sums = {dq, share(execution, 0, 0, finished), share(execution, 1, 0, finished)};
    if (own_heads_.size() == 0) return sums;
    execution.launch("zero", zeros_in(dq, layout_.length(place_) * own_heads_.size() * heads_.dim));
    const auto differentiate = [&](int step, const Block& block) {
        const std::array own = {share(execution, 0, step, Share::Own), share(execution, 1, step, Share::Own)};
        for (size_t side = 0; side < own.size(); ++side) {
            execution.launch("zero", zeros_in(own[side], block_elements(side, step)));
        }
        for_each_call(scores, tensors, step, block, [&](kernels::AttentionArgs call, Range queries, Range keys) {
            const int64_t out_bytes = queries.begin * call.out_strides.token * size_of(heads_.dtype);
            call.out = tensors.out + out_bytes;
            call.lse = tensors.lse + queries.begin * call.heads;
            execution.launch(stage_at("backward", step),
                             kernels::AttentionBackwardArgs{.forward = call,
                                                            .of_block = true,
                                                            .dout = tensors.dout + out_bytes,
                                                            .delta = execution.floats("delta"),
                                                            .dq = dq + queries.begin * call.q_strides.token,
                                                            .dk = own[0] + keys.begin * call.k_strides.token,
                                                            .dv = own[1] + keys.begin * call.v_strides.token,
                                                            .deterministic = true});
        });
    };
    const auto add_own = [&](int step) {
        for (size_t side = 0; step > 0 && side < kSides.size(); ++side) {
            execution.launch(
                stage_at("add gradients", step),
                kernels::AddArgs{.source = share(execution, side, step, Share::Arrived),
                                 .parts = 2,
                                 .part_pitch = largest_block(side),
                                 .target = reinterpret_cast<std::byte*>(share(execution, side, step, Share::Leaving)),
                                 .columns = block_elements(side, step)});
        }
    };
    rotate(
        execution, Pass::Backward, tensors, differentiate,
        [&](int step, Messages& messages) { pass_gradients_on(execution, step, messages); }, add_own);
    if (layout_.places() == 1) return sums;
    Messages home;
    pass_gradients_on(execution, layout_.places(), home);
    execution.transport().exchange(home);
    return sums;
}

std::optional<SelfAudit::Finding> RingSteps::changed_block(const AuditedRun& run) const {
    for (const Pass pass : {Pass::Forward, Pass::Backward}) {
        for (int step = 0; step < layout_.places(); ++step) {
            for (size_t side = 0; side < kSides.size(); ++side) {
                // A seal that was never made is still poison, like its partner.
                const auto seal = [&](Moment moment) {
                    return run.memory.read(run.buffer("seals") + seal_offset(pass, step, side, moment),
                                           kernels::kSealBytes);
                };
                if (seal(Moment::Came) == seal(Moment::Left)) continue;
                const int owner = layout_.first_rank_of(place_at(step)) + rank_ % layout_.degree();
                return {{fmt::format("ring step {}{}", step, pass == Pass::Backward ? " of the backward pass" : ""),
                         fmt::format("the block of {} from rank {} changed while this rank held it", kSides[side],
                                     run.first_rank + owner)}};
            }
        }
    }
    return std::nullopt;
}

std::vector<float> RingSteps::contribution(const AuditedRun& run, size_t gradient) const {
    if (gradient == 0) return run.memory.values_from(run.buffer(sums_name("dq")), DType::Fp32);
    const size_t side = gradient - 1;
    std::vector<float> all;
    for (int place = 0; place < layout_.places(); ++place) {
        const int step = place_at(place);  // the two count in opposite directions
        const std::vector<float> own = run.memory.values(
            run.buffer(shares_name(side)) + share_offset(side, step, Share::Own) * size_of(DType::Fp32), DType::Fp32,
            block_elements(side, step));
        all.insert(all.end(), own.begin(), own.end());
    }
    return all;
}

}  // namespace rankcheck
