// Opens a tensor by the name that a user gives it: a file, or "file.h5:/path" or "file.safetensors:name".
#pragma once

#include <memory>
#include <string>

#include "core/stored_tensor.h"
#include "core/text.h"

namespace rankcheck {

// The format is told by the file's first bytes, and else by its extension. A lone tensor needs no name.
std::unique_ptr<StoredTensor> open_tensor(const std::string& name, const TensorHints& hints);

struct TensorName {
    std::string file;
    std::string tensor;  // empty if the name picks none
};

// Splits "file:tensor" at the first colon that follows an existing file or a known extension, since a path may hold
// colons too.
TensorName split_tensor_name(const std::string& name);

// Whether this is an HDF5, .npz or safetensors file. False if there is no such file.
bool holds_named_tensors(const std::string& path);
// The names of the tensors in an HDF5, .npz or safetensors file.
Names tensor_names(const std::string& path);

}  // namespace rankcheck
