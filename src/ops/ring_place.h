// One rank's run of ring attention. The ranks of its place trade their tokens for heads, as in Ulysses, each takes
// the steps of the ring with its heads, and they trade the results back. A place of one rank trades nothing.
#pragma once

#include "ops/gradient_return.h"
#include "ops/ring_steps.h"

namespace rankcheck {

class RingPlace {
  public:
    enum class Results { Out, OutAndLse, Gradients };

    RingPlace(const RingLayout& layout, const Heads& heads, Schedule schedule, Results results, int rank);

    const RingSteps& steps() const { return steps_; }

    // The buffers of the forward pass's results, [the place's tokens, own heads], with or without channels.
    std::string attended_name() const { return trades() || results_ == Results::Gradients ? "attended" : kMainOutput; }
    static constexpr const char* kAttendedLse = "attended lse";

    std::vector<BufferSpec> workspace() const;
    void run(Execution& execution, const kernels::AttentionArgs& scores) const;

  private:
    // A tensor that goes through the exchange.
    struct Traded {
        std::string name;  // of the rank's own buffer
        bool of_kv_heads;
        DType dtype;
        int64_t dim;
    };

    // One of the rank's pieces, and its counterparts on the other ranks of the place.
    struct Piece {
        std::string name;
        Range local;
        std::vector<Range> of_ranks;
    };

    bool trades() const { return layout_.degree() > 1; }
    std::vector<Traded> operands() const;
    std::vector<Traded> forward_results() const;
    HeadExchange exchange(const Traded& tensor, const Piece& piece) const;
    GradientReturn gradient_return(size_t gradient, const Piece& piece) const;
    std::byte* gathered(Execution& execution, const std::string& name) const;

    void gather(Execution& execution) const;
    void return_results(Execution& execution) const;
    void return_gradients(Execution& execution, const std::array<const float*, 3>& sums) const;

    const RingLayout& layout_;
    const Heads& heads_;
    Schedule schedule_;
    Results results_;
    int rank_;
    int first_rank_;
    RingSteps steps_;
    std::vector<Piece> pieces_;
};

}  // namespace rankcheck
