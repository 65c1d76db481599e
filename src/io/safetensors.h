// safetensors files: the length of a JSON header, the header, and the tensors that it lists, without gaps.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/safetensors_header.h"
#include "core/text.h"
#include "io/input_file.h"

namespace rankcheck {

Names safetensors_names(const InputFile& file);

// `tensor` is one of those names.
std::unique_ptr<StoredTensor> open_safetensors(std::unique_ptr<InputFile> file, const std::string& tensor,
                                               const TensorHints& hints);

}  // namespace rankcheck
