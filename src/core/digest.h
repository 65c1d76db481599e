// A 64-bit digest (XXH3) that tells whether two runs of bytes are the same. It guards against accidents only.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

struct XXH3_state_s;

namespace rankcheck {

uint64_t digest(std::span<const std::byte> bytes, uint64_t seed = 0);
uint64_t digest(std::string_view text);

// Gives the digest() of bytes that are added in pieces.
class RunningDigest {
  public:
    explicit RunningDigest(uint64_t seed = 0);
    void add(std::span<const std::byte> bytes);
    uint64_t value() const;

  private:
    std::shared_ptr<XXH3_state_s> state_;
};

}  // namespace rankcheck
