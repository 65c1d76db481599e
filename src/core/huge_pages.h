// Large arrays in large pages, which are quicker to touch first and to walk.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace rankcheck {

// Call it before the memory is first touched. It is only advice to the kernel, so a refusal changes nothing but speed.
inline void prefer_huge_pages(void* memory, size_t bytes) {
    constexpr uintptr_t kHugePage = uintptr_t{1} << 21;
    const uintptr_t skip = -reinterpret_cast<uintptr_t>(memory) % kHugePage;
    if (bytes < skip + kHugePage) return;
    madvise(static_cast<std::byte*>(memory) + skip, (bytes - skip) / kHugePage * kHugePage, MADV_HUGEPAGE);
}

template <class T>
void resize_in_huge_pages(std::vector<T>& array, size_t count) {
    if (count > array.capacity()) {
        array.reserve(std::max(count, 2 * array.size()));
        prefer_huge_pages(array.data(), array.capacity() * sizeof(T));
    }
    array.resize(count);
}

}  // namespace rankcheck
