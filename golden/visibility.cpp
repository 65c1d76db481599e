#include "golden/visibility.h"

namespace rankcheck::golden {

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
