// A 64-bit digest (XXH3) that tells whether two runs of bytes are the same. It guards against accidents only.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace rankcheck {

uint64_t digest(std::span<const std::byte> bytes, uint64_t seed = 0);
uint64_t digest(std::string_view text);

}  // namespace rankcheck
