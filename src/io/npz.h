// NumPy's .npz files: a zip archive of .npy files, compressed or not.
#pragma once

#include <memory>

#include "core/stored_tensor.h"
#include "core/text.h"

namespace rankcheck {

constexpr std::string_view kZipMagic = "PK\3\4";

Names npz_names(const std::string& path);

// `tensor` is one of those names. It is held in memory whole, since its checksum covers all of it.
std::unique_ptr<StoredTensor> open_npz(const std::string& path, const std::string& tensor, const TensorHints& hints);

}  // namespace rankcheck
