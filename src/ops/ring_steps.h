// One rank's steps in the ring, with its place's tokens and its own heads. Its queries stay, and K and V go round.
//
// Besides its own K and V it holds two blocks: the one that it attends to, and the next as it arrives. Each is sealed
// when it has come and again when it has been used and passed on, which shows afterwards where one changed.
#pragma once

#include "kernels/attention_backward.h"
#include "ops/heads.h"
#include "ops/ring_layout.h"

namespace rankcheck {

class RingSteps {
  public:
    RingSteps(const RingLayout& layout, const Heads& heads, int rank, bool with_backward);

    Range heads() const { return own_heads_; }
    Range kv_heads() const { return own_kv_heads_; }

    std::vector<BufferSpec> workspace() const;

    // Each tensor is [the place's tokens, own heads, channels], and the lse has no channels.
    struct Tensors {
        const std::byte* q;
        const std::byte* k;
        const std::byte* v;
        std::byte* out;
        float* lse;
        const std::byte* dout = nullptr;
    };

    // `scores` has the scale, the soft cap and the window, which counts positions in the whole sequence.
    void forward(Execution& execution, const kernels::AttentionArgs& scores, const Tensors& tensors) const;

    // Returns the sums of dq, dk and dv. Those of dk and dv have gone round with their keys.
    std::array<const float*, 3> backward(Execution& execution, const kernels::AttentionArgs& scores,
                                         const Tensors& tensors) const;

    // The first block that had another seal when it left than when it came.
    std::optional<SelfAudit::Finding> changed_block(const AuditedRun& run) const;

    // What this rank's queries added to a gradient: dq itself, or dk or dv of the keys of every place in turn.
    std::vector<float> contribution(const AuditedRun& run, size_t gradient) const;

  private:
    enum class Pass { Forward, Backward };
    enum class Moment { Came, Left };
    // The dk or dv of a step's block: what earlier ranks found, what this one does, and their sum.
    enum class Share { Arrived, Own, Leaving };

    // K and V, or their gradients.
    using Block = std::array<const std::byte*, 2>;

    int place_at(int step) const { return (place_ - step + layout_.places()) % layout_.places(); }
    int neighbour(int direction) const;
    int64_t dim_of(size_t side) const { return side == 0 ? heads_.dim : heads_.v_dim; }
    int64_t block_elements(size_t side, int step) const;
    int64_t largest_block(size_t side) const { return layout_.longest() * own_kv_heads_.size() * dim_of(side); }
    int64_t seal_offset(Pass pass, int step, size_t side, Moment moment) const;
    int64_t share_offset(size_t side, int step, Share share) const;
    float* share(Execution& execution, size_t side, int step, Share which) const;

    // Calls use(step, block) for each block in turn. `add_messages` adds what else travels meanwhile.
    void rotate(Execution& execution, Pass pass, const Tensors& tensors,
                const std::function<void(int step, const Block&)>& use,
                const std::function<void(int step, Messages&)>& add_messages,
                const std::function<void(int step)>& after) const;
    // Calls visit(call, queries, keys) for each pair of runs in which some query sees some key.
    void for_each_call(const kernels::AttentionArgs& scores, const Tensors& tensors, int step, const Block& block,
                       const std::function<void(kernels::AttentionArgs, Range queries, Range keys)>& visit) const;
    void pass_gradients_on(Execution& execution, int step, Messages& messages) const;

    const RingLayout& layout_;
    const Heads& heads_;
    int rank_;
    int place_;
    bool with_backward_;
    Range own_heads_;
    Range own_kv_heads_;
};

}  // namespace rankcheck
