// The keys `q_lens` and `kv_lens`: the requests of a paged batch, whose queries lie end to end.
#pragma once

#include "golden/visibility.h"
#include "kernels/attention.h"
#include "ops/registry.h"

namespace rankcheck {

class Requests {
  public:
    explicit Requests(const Description& description);
    Requests(std::vector<int64_t> q_lens, std::vector<int64_t> kv_lens);

    static const std::vector<KeyHelp>& keys();

    int64_t count() const { return std::ssize(q_lens_); }
    int64_t queries() const { return query_offsets_.back(); }
    int64_t all_keys() const { return key_offsets_.back(); }
    const std::vector<int64_t>& query_offsets() const { return query_offsets_; }
    const std::vector<int64_t>& kv_lens() const { return kv_lens_; }

    Range queries_of(int64_t request) const { return {query_offsets_[request], query_offsets_[request + 1]}; }
    int64_t request_of(int64_t query) const;

    // A request by itself, with its queries and keys counted from 0.
    golden::Sequence sequence(int64_t request) const { return {{0, q_lens_[request]}, {0, kv_lens_[request]}}; }
    Requests only(int64_t request) const { return {{q_lens_[request]}, {kv_lens_[request]}}; }

    // What the kernels read to find their work, and how to point a call at a copy of it, whose end is returned.
    std::vector<int64_t> schedule(int64_t heads_per_kv) const;
    const std::byte* attach(const std::byte* copy, kernels::AttentionArgs& args) const;

    // Partial results of one head.
    int64_t partials() const;

  private:
    std::vector<int64_t> q_lens_;
    std::vector<int64_t> kv_lens_;
    std::vector<int64_t> query_offsets_;
    std::vector<int64_t> key_offsets_;
};

}  // namespace rankcheck
