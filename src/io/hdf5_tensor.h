// A dataset of numbers in anyone's HDF5 file.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "core/stored_tensor.h"
#include "core/text.h"

namespace rankcheck {

constexpr std::string_view kHdf5Magic = "\x89HDF\r\n\x1a\n";

// Each as "/group/name".
Names hdf5_dataset_names(const std::string& path);

// Unlike that list, it follows soft and external links. The last link of the name may be broken.
bool hdf5_has_link(const std::string& path, const std::string& name);

// Null if the file has no such dataset.
std::unique_ptr<StoredTensor> open_hdf5_tensor(const std::string& path, const std::string& dataset,
                                               const TensorHints& hints);

}  // namespace rankcheck
