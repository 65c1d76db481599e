#include "comm/host_sum.h"

#include <algorithm>
#include <array>

#include "core/convert.h"

namespace rankcheck {
namespace {

// Calls change(values, offset in bytes) for each stretch of an array, and stores what it leaves.
template <class Change>
void rewrite(DType dtype, std::byte* array, int64_t count, const Change& change) {
    std::array<float, 1024> buffer;
    for (int64_t at = 0; at < count; at += std::ssize(buffer)) {
        const std::span<float> values = std::span(buffer).first(std::min(std::ssize(buffer), count - at));
        load_floats(dtype, array + at * size_of(dtype), values);
        change(values, at * size_of(dtype));
        store_array(dtype, values, array + at * size_of(dtype));
    }
}

}  // namespace

void add_rounded(DType dtype, const std::byte* terms, std::byte* sums, int64_t count) {
    std::vector<float> added;
    rewrite(dtype, sums, count, [&](std::span<float> values, int64_t offset) {
        added.resize(values.size());
        load_floats(dtype, terms + offset, added);
        std::ranges::transform(values, added, values.begin(), std::plus());
    });
}

Bytes terms_of(const LibrarySum& call, const std::byte* terms, int ranks) {
    Bytes copy(terms, terms + call.count * size_of(call.dtype));
    const auto gain = static_cast<float>(round_to(call.dtype, 1.0 / ranks));
    rewrite(call.dtype, copy.data(), call.mean ? call.count : 0, [gain](std::span<float> values, int64_t) {
        for (float& value : values) value *= gain;
    });
    return copy;
}

}  // namespace rankcheck
