// The key `axes`: whether the heads of q, k, v and the output come after their tokens or before.
#pragma once

#include "golden/attention_row.h"
#include "kernels/attention.h"
#include "ops/operator.h"

namespace rankcheck {

class AttentionAxes {
  public:
    explicit AttentionAxes(Keys& keys);

    bool heads_first() const { return heads_first_; }
    size_t token_axis() const { return heads_first_ ? 2 : 1; }
    Names names() const;

    // These two take what is [batch, tokens, heads, head_dim] to the case's order. Generated values move with it.
    // The golden must have a row map, and only that changes.
    void arrange(InputSpec& input) const;
    void arrange(Expectation& golden) const;

    // For a tensor that is in the case's order.
    kernels::HeadStrides strides(const Shape& shape) const;
    golden::RowPlace place(const Shape& shape, int64_t row) const;

  private:
    bool heads_first_;
};

}  // namespace rankcheck
