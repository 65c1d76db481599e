// The steps of Ulysses attention: the exchange, attention over each rank's own heads, and the way back.
#pragma once

#include "ops/gradient_return.h"
#include "ops/heads.h"
#include "ops/ulysses_sequence.h"

namespace rankcheck {

class UlyssesSteps {
  public:
    // With `backward`, the gradients return in place of the output. It refers to `sequence` and `heads`.
    UlyssesSteps(const UlyssesSequence& sequence, const Heads& heads, Schedule schedule, std::optional<DType> format,
                 bool backward);

    Range heads(int rank) const { return exchanges_[0].owned(rank); }
    Range kv_heads(int rank) const { return exchanges_[1].owned(rank); }

    std::vector<BufferSpec> workspace(int rank) const;
    void run(Execution& execution) const;

  private:
    int64_t gathered_elements(size_t operand, int rank) const;
    void gather_heads(Execution& execution) const;
    kernels::AttentionArgs attention_call(Execution& execution) const;
    void attend(Execution& execution) const;
    void return_tokens(Execution& execution) const;

    const UlyssesSequence& sequence_;
    const Heads& heads_;
    Schedule schedule_;
    std::vector<HeadExchange> exchanges_;  // of q, k, v and any dout; the output returns as q came
    std::vector<GradientReturn> returns_;  // empty without gradients
};

}  // namespace rankcheck
