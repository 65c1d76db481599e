// Opens a tensor by the name that a user gives it.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "core/tensor.h"

namespace rankcheck {

// A .npy file, or "file.h5:/path" in one of rankcheck's own HDF5 files. `untyped` is the type to assume for a
// file that does not state its own.
std::unique_ptr<StoredTensor> open_tensor(const std::string& name, std::optional<DType> untyped);

}  // namespace rankcheck
