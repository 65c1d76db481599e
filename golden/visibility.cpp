#include "golden/visibility.h"

namespace rankcheck::golden {

Sequence sequence_of(int64_t query, std::span<const int64_t> query_offsets, std::span<const int64_t> key_offsets,
                     const Sequence& whole) {
    if (query_offsets.empty()) return whole;
    const auto next = std::ranges::upper_bound(query_offsets, query) - query_offsets.begin();
    return {{query_offsets[next - 1], query_offsets[next]}, {key_offsets[next - 1], key_offsets[next]}};
}

Range Sight::within(Range keys, int64_t position) const {
    if (chunk > 0) {
        if (position < keys.begin) return {keys.begin, keys.begin};
        keys.begin = position - (position - keys.begin) % chunk;
        keys.end = std::min(keys.end, keys.begin + chunk);
    }
    if (left >= 0) keys.begin = std::max(keys.begin, position - left);
    if (right >= 0 || causal) keys.end = std::min(keys.end, position + (causal ? 0 : right) + 1);
    return {keys.begin, std::max(keys.begin, keys.end)};
}

void add_alibi(double slope, int64_t position, std::span<double> bias) {
    for (int64_t key = 0; key < std::ssize(bias); ++key) {
        bias[key] -= slope * static_cast<double>(std::abs(position - key));
    }
}

std::vector<int64_t> cache_seen_by(std::span<const CacheStep> steps, int64_t token) {
    std::vector<int64_t> cache;
    int64_t appended = 0;
    for (const CacheStep& step : steps) {
        const std::vector<int64_t> removed(cache.end() - step.remove, cache.end());
        cache.resize(cache.size() - removed.size());
        for (const Range& kept : step.keep) {
            cache.insert(cache.end(), removed.begin() + kept.begin, removed.begin() + kept.end);
        }
        for (int64_t i = 0; i < step.append; ++i) cache.push_back(appended++);
        if (appended > token) break;
    }
    return cache;
}

}  // namespace rankcheck::golden
