// The types of the safetensors format, and the header of a file.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "core/stored_tensor.h"

namespace rankcheck {

constexpr int64_t kSafetensorsLengthBytes = 8;

constexpr std::array<std::pair<std::string_view, DType>, 19> kSafetensorsTypes = {{
    {"F64", DType::Fp64},
    {"F32", DType::Fp32},
    {"F16", DType::Fp16},
    {"BF16", DType::Bf16},
    {"F8_E4M3", DType::Fp8E4M3},
    {"F8_E5M2", DType::Fp8E5M2},
    {"F8_E4M3FNUZ", DType::Fp8E4M3Fnuz},
    {"F8_E5M2FNUZ", DType::Fp8E5M2Fnuz},
    {"F8_E8M0", DType::Fp8E8M0},
    {"F4", DType::Fp4E2M1},
    {"I8", DType::Int8},
    {"I16", DType::Int16},
    {"I32", DType::Int32},
    {"I64", DType::Int64},
    {"U8", DType::Uint8},
    {"U16", DType::Uint16},
    {"U32", DType::Uint32},
    {"U64", DType::Uint64},
    {"BOOL", DType::Bool},
}};

// Whether the format has the type, in whole bytes.
bool safetensors_holds(DType dtype);

// The header of a file that holds these tensors, row-major and in this order.
std::string safetensors_header(const std::vector<StoredTensor::Header>& tensors);

// A whole file, from each tensor's header and stored values. The widest go first, so that every tensor is aligned.
using StoredValues = std::pair<StoredTensor::Header, std::string>;
std::string safetensors_file(std::vector<StoredValues> tensors);

}  // namespace rankcheck
