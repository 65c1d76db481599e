// The arithmetic of a library's sum, for the transports whose library lacks 16-bit floats or a mean.
#pragma once

#include "ops/transport.h"

namespace rankcheck {

// Adds each term to its sum, and rounds that to `dtype`.
void add_rounded(DType dtype, const std::byte* terms, std::byte* sums, int64_t count);

// A copy of a call's terms, which are on the host, as they are added.
Bytes terms_of(const LibrarySum& call, const std::byte* terms, int ranks);

}  // namespace rankcheck
