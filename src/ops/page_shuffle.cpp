#include "ops/page_shuffle.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/random.h"

namespace rankcheck {

int64_t PageShuffle::pages_needed(int64_t page_size, const std::vector<int64_t>& kv_lens, int64_t shared) {
    int64_t pages = std::min(shared, ceil_div(std::ranges::max(kv_lens), page_size));
    for (const int64_t length : kv_lens) pages += std::max<int64_t>(0, ceil_div(length, page_size) - shared);
    return pages;
}

// The order is the same for every seed, so that a case's table is part of its shape.
PageShuffle::PageShuffle(const PageGeometry& geometry, const std::vector<int64_t>& kv_lens, int64_t shared)
    : geometry_(geometry), pages_(geometry.pages) {
    std::vector<int64_t> order(geometry.pages);
    std::iota(order.begin(), order.end(), 0);
    const Random random(0, 0, "pages");
    for (int64_t i = geometry.pages - 1; i > 0; --i) std::swap(order[i], order[random.bits(i) % (i + 1)]);

    int64_t taken = std::min(shared, ceil_div(std::ranges::max(kv_lens), geometry.size));
    for (const int64_t length : kv_lens) {
        std::vector<int64_t>& row = table_.emplace_back();
        for (int64_t index = 0; index * geometry.size < length; ++index) {
            const int64_t turn = index < shared ? index : taken++;
            Page& page = pages_[row.emplace_back(order[turn])];
            page = {turn * geometry.size, std::clamp(length - index * geometry.size, page.used, geometry.size)};
        }
    }
}

void PageShuffle::fill_table(int64_t pitch, int64_t offset, std::span<double> values) const {
    for (double& value : values) {
        const std::vector<int64_t>& row = table_[offset / pitch];
        value = offset % pitch < std::ssize(row) ? static_cast<double>(row[offset % pitch]) : -1;
        ++offset;
    }
}

void PageShuffle::fill_cache(const Generator& of_tokens, int64_t dim, const Draw& draw,
                             std::span<double> values) const {
    const kernels::HeadStrides strides = geometry_.strides(dim);
    for (int64_t at = draw.offset; !values.empty();) {
        const std::span<double> row = values.first(std::min(std::ssize(values), dim - at % dim));
        const Page& page = pages_[at / strides.batch];
        const int64_t slot = at / strides.token % geometry_.size;
        const int64_t head = at / strides.head % geometry_.kv_heads;
        Draw own = draw;
        own.offset = ((page.first_token + slot) * geometry_.kv_heads + head) * dim + at % dim;
        slot < page.used ? of_tokens(own, row) : std::fill(row.begin(), row.end(), NAN);
        at += std::ssize(row);
        values = values.subspan(row.size());
    }
}

}  // namespace rankcheck
