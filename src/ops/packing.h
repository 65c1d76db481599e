// The keys `cu_seqlens` and `cu_seqlens_k`: several sequences that lie end to end in one.
#pragma once

#include "golden/visibility.h"
#include "kernels/attention.h"
#include "ops/registry.h"

namespace rankcheck {

constexpr const char* kOffsetsBuffer = "cu_seqlens";

// That buffer, which holds these offsets as int32.
BufferSpec offsets_buffer(const std::vector<int64_t>& offsets);

class Packing {
  public:
    explicit Packing(Keys& keys);

    static const std::vector<KeyHelp>& keys();

    bool packed() const { return !queries_.empty(); }

    // The offsets of the sequences, which are empty unless it is packed.
    const std::vector<int64_t>& query_offsets() const { return queries_; }
    const std::vector<int64_t>& key_offsets() const { return keys_; }

    BufferSpec workspace() const;
    void attach(Execution& execution, kernels::AttentionArgs& args) const;

  private:
    std::vector<int64_t> queries_;
    std::vector<int64_t> keys_;
};

}  // namespace rankcheck
