// The KV cache that the `steps` key drives. K is [capacity, B, Hkv, D] and V is [B, Hkv, capacity, D], as in MNN.
#pragma once

#include "golden/visibility.h"
#include "ops/heads.h"

namespace rankcheck {

// Refuses a step that removes or keeps what the cache does not hold.
std::vector<golden::CacheStep> read_cache_steps(Keys& keys);

class KvCache {
  public:
    KvCache(std::vector<golden::CacheStep> steps, int64_t batch, const Heads& heads);

    const std::vector<golden::CacheStep>& steps() const { return steps_; }

    // The tokens in the cache after each step.
    int64_t length_after(size_t step) const { return states_[step].length; }

    std::vector<BufferSpec> workspace() const;

    // Compacts, grows and appends from the buffers "k" and "v", then points `args` at the cache. Slots that hold no
    // token hold NaN.
    void advance(Execution& execution, size_t step, kernels::AttentionArgs& args) const;

  private:
    struct State {
        int64_t appended = 0;  // by the steps before
        int64_t kept = 0;      // tokens that survive the removal
        int64_t length = 0;
        int64_t capacity = 0;
    };

    struct View {
        std::byte* data;
        kernels::HeadStrides strides;
        int64_t dim;
    };

    View view(Execution& execution, const std::string& operand, int64_t capacity) const;
    void move(Execution& execution, const View& from, int64_t first, int64_t count, const View& to,
              int64_t place) const;
    void compact(Execution& execution, const View& cache, size_t step) const;
    int64_t width_of(std::string_view operand) const { return operand == "k" ? heads_.dim : heads_.v_dim; }
    int64_t token_bytes(int64_t dim) const { return batch_ * heads_.kv_heads * dim * size_of(heads_.dtype); }

    std::vector<golden::CacheStep> steps_;
    std::vector<State> states_;
    int64_t batch_;
    Heads heads_;
};

}  // namespace rankcheck
