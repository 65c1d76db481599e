// Which keys a query sees, as the goldens define it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "core/tensor.h"

namespace rankcheck::golden {

// Queries, and the keys that belong to them.
struct Sequence {
    Range queries;
    Range keys;
};

// That of a query. Without offsets it is `whole`.
Sequence sequence_of(int64_t query, std::span<const int64_t> query_offsets, std::span<const int64_t> key_offsets,
                     const Sequence& whole);

struct Sight {
    bool causal = false;
    int64_t left = -1;  // the window, inclusive; -1 for no limit
    int64_t right = -1;
    int64_t chunk = 0;  // 0 for none
    bool top_left = false;

    // The key at which a query stands. It may lie outside the sequence's keys.
    int64_t position(const Sequence& sequence, int64_t query) const {
        return query +
               (top_left ? sequence.keys.begin - sequence.queries.begin : sequence.keys.end - sequence.queries.end);
    }

    // Those of a sequence's `keys` that are seen from a position.
    Range within(Range keys, int64_t position) const;

    Range keys_of(const Sequence& sequence, int64_t query) const {
        return within(sequence.keys, position(sequence, query));
    }
};

// `bias` has an entry for each key.
void add_alibi(double slope, int64_t position, std::span<double> bias);

// Drops the `remove` newest tokens except the `keep` ranges, counted from the oldest of them, and then appends.
struct CacheStep {
    int64_t remove = 0;
    std::vector<Range> keep;
    int64_t append = 0;
};

// The tokens in a KV cache, oldest first, after the step that appends `token`.
std::vector<int64_t> cache_seen_by(std::span<const CacheStep> steps, int64_t token);

}  // namespace rankcheck::golden
