// The rules that all tensor formats share: which type their values have, and how large a tensor may be.
#pragma once

#include <string>

#include "core/stored_tensor.h"

namespace rankcheck {

constexpr size_t kMostAxes = 32;

// In all of these, `name` is the file as a message shows it.

// The bytes of a tensor, two 4-bit values to a byte. Refuses a shape beyond the limits.
int64_t stored_bytes(const std::string& name, const Shape& shape, int bits);

// Refuses a file whose `held` bytes of data are not exactly those of `shape`. `claim` is what gave the shape.
void require_stored_bytes(const std::string& name, const Shape& shape, DType dtype, int64_t held,
                          const std::string& claim);

// Of values of `bytes` bytes each, about which their file says nothing more. It is never guessed.
DType opaque_type(const std::string& name, int64_t bytes, const TensorHints& hints);

// NumPy has no bf16 or fp8, so such values are often saved as the integers with their bits. `stated` stands, unless
// it is such an integer and one of those types was declared.
DType stated_or_declared(DType stated, std::optional<DType> declared);

// Reverses each value of `size` bytes.
void swap_byte_order(std::span<std::byte> bytes, int64_t size);

}  // namespace rankcheck
