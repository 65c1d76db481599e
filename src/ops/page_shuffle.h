// Generated pages: they come in a shuffled order, and every slot that no request uses holds NaN.
#pragma once

#include "ops/paged_cache.h"

namespace rankcheck {

class PageShuffle {
  public:
    // Each request begins with the same `shared` pages, as far as it is long enough.
    PageShuffle(const PageGeometry& geometry, const std::vector<int64_t>& kv_lens, int64_t shared);

    static int64_t pages_needed(int64_t page_size, const std::vector<int64_t>& kv_lens, int64_t shared);

    // Entries past a request's length are -1.
    void fill_table(int64_t pitch, int64_t offset, std::span<double> values) const;

    // `of_tokens` generates [tokens, kv_heads, dim], so that the values do not depend on the layout.
    void fill_cache(const Generator& of_tokens, int64_t dim, const Draw& draw, std::span<double> values) const;

  private:
    struct Page {
        int64_t first_token = 0;
        int64_t used = 0;  // slots
    };

    PageGeometry geometry_;
    std::vector<std::vector<int64_t>> table_;
    std::vector<Page> pages_;
};

}  // namespace rankcheck
