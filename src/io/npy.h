// NumPy's .npy files: versions 1 to 3, either byte order, C or Fortran order.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/tensor.h"

namespace rankcheck {

// ml_dtypes saves bf16 and most 8-bit floats as raw bytes. `untyped` is then their type.
std::unique_ptr<StoredTensor> open_npy(const std::string& path, std::optional<DType> untyped);

}  // namespace rankcheck
