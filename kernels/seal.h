// A checksum of memory that will be used again, which stays as evidence of what it held.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/operand.h"

namespace rankcheck::kernels {

constexpr int64_t kSealBytes = 8;

// Equal bytes give equal seals on one backend.
struct SealArgs {
    const std::byte* data = nullptr;
    int64_t bytes = 0;          // a multiple of 2
    std::byte* seal = nullptr;  // must be poisoned, as a new buffer is
    bool on_arrival = false;    // the data has just come from another rank
};

inline Operand first_read(const SealArgs& args, DType dtype) {
    return {args.data, dtype, args.bytes / size_of(dtype)};
}

}  // namespace rankcheck::kernels
