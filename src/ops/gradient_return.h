// A gradient's way back through the Ulysses exchange. It travels in fp32, since the ranks that were given the same KV
// head each have a part of its gradient.
#pragma once

#include "ops/ulysses.h"

namespace rankcheck {

// Its methods are those of HeadExchange's return trip, with sums in fp32 for `gathered`.
class GradientReturn {
  public:
    // `layout` is how the input went out.
    GradientReturn(const std::string& name, const HeadExchange::Layout& layout);

    void reserve(std::vector<BufferSpec>& specs, const std::string& part, int64_t rows) const;
    void start(Execution& execution, const std::string& part, const float* sums,
               const std::function<Range(int)>& rows_for, Messages& messages) const;
    void finish(Execution& execution, const std::string& part, int64_t rows, std::byte* shard) const;

  private:
    std::string parts_name(const std::string& part) const { return name_ + " in parts, " + part; }

    std::string name_;
    DType dtype_;
    std::vector<int> copies_;  // of each head
    HeadExchange exchange_;    // each copy of a head is a head of its own here, next to the others
};

}  // namespace rankcheck
