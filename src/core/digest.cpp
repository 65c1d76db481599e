#include "core/digest.h"

#include <xxhash.h>

namespace rankcheck {

uint64_t digest(std::span<const std::byte> bytes, uint64_t seed) {
    return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

uint64_t digest(std::string_view text) {
    return digest(std::as_bytes(std::span(text)));
}

}  // namespace rankcheck
