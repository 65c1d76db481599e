#include "core/safetensors_header.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

namespace rankcheck {
namespace {

std::string_view safetensors_code(DType dtype) {
    for (const auto& [code, each] : kSafetensorsTypes) {
        if (each == dtype) return code;
    }
    return "";
}

}  // namespace

bool safetensors_holds(DType dtype) {
    return info(dtype).bits >= 8 && !safetensors_code(dtype).empty();
}

std::string safetensors_header(const std::vector<StoredTensor::Header>& tensors) {
    nlohmann::json index = nlohmann::json::object();
    int64_t end = 0;
    for (const StoredTensor::Header& tensor : tensors) {
        const int64_t begin = std::exchange(end, end + elements(tensor.shape) * size_of(tensor.dtype));
        index[tensor.name] = {
            {"dtype", safetensors_code(tensor.dtype)}, {"shape", tensor.shape}, {"data_offsets", Shape{begin, end}}};
    }
    std::string text = index.dump();
    text.resize(ceil_div(std::ssize(text), kSafetensorsLengthBytes) * kSafetensorsLengthBytes, ' ');
    std::string length(kSafetensorsLengthBytes, '\0');
    store(DType::Uint64, length.data(), 0, static_cast<double>(text.size()));
    return length + text;
}

std::string safetensors_file(std::vector<StoredValues> tensors) {
    std::ranges::stable_sort(tensors, std::greater(), [](const auto& each) { return size_of(each.first.dtype); });
    std::vector<StoredTensor::Header> listed;
    listed.reserve(tensors.size());
    for (const auto& [header, values] : tensors) listed.push_back(header);
    std::string bytes = safetensors_header(listed);
    for (auto& [header, values] : tensors) bytes += std::exchange(values, {});
    return bytes;
}

}  // namespace rankcheck
