#include "core/digest.h"

#include <xxhash.h>

namespace rankcheck {

uint64_t digest(std::span<const std::byte> bytes, uint64_t seed) {
    return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

uint64_t digest(std::string_view text) {
    return digest(std::as_bytes(std::span(text)));
}

RunningDigest::RunningDigest(uint64_t seed) : state_(XXH3_createState(), XXH3_freeState) {
    if (!state_) throw std::bad_alloc();
    XXH3_64bits_reset_withSeed(state_.get(), seed);
}

void RunningDigest::add(std::span<const std::byte> bytes) {
    XXH3_64bits_update(state_.get(), bytes.data(), bytes.size());
}

uint64_t RunningDigest::value() const {
    return XXH3_64bits_digest(state_.get());
}

}  // namespace rankcheck
