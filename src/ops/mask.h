// The mask tensor of the attention operator, which broadcasts to [B, H, Lq, Lk].
#pragma once

#include "kernels/attention.h"
#include "ops/operator.h"

namespace rankcheck {

class Mask {
  public:
    // Empty if the case has no mask. `full` is [B, H, Lq, Lk].
    static std::optional<Mask> read(const Description& description, const Shape& full);

    const InputSpec& input() const { return input_; }
    void attach(Execution& execution, kernels::AttentionArgs& args) const;

    // Adds one query's row to `bias`, from `first_key` on, with -infinity where it hides.
    void apply(const Inputs& inputs, int rank, int64_t batch, int64_t query, int64_t head, int64_t first_key,
               std::span<double> bias) const;

    // Says whether a row is padding: every key in its sight has the lowest finite value of `dtype` or less, and not
    // all have -inf. Null if no row can be.
    using RowTest = std::function<bool(int64_t batch, int64_t query, int64_t head)>;
    RowTest padding_test(const Inputs& inputs, int rank, DType dtype, const std::function<Range(int64_t)>& sight,
                         int64_t queries) const;

  private:
    bool from_file_ = false;
    InputSpec input_;
    Shape padded_;  // with leading 1s, to four axes
};

}  // namespace rankcheck
