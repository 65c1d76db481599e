#include "io/safetensors.h"

#include <algorithm>
#include <array>
#include <map>
#include <nlohmann/json.hpp>

#include "core/error.h"
#include "io/array_file.h"
#include "io/stored_type.h"

namespace rankcheck {
namespace {

constexpr uint64_t kLargestIndex = uint64_t{16} << 20;
constexpr std::string_view kMetadata = "__metadata__";

struct Listed {
    std::optional<std::string> dtype;
    std::optional<Shape> shape;
    std::optional<Shape> offsets;
};

// Reads {"name": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}, ...} as a stream of events, so that no
// header can build a deep or a large tree. Each event returns false where it does not belong.
class IndexReader final : public nlohmann::json_sax<nlohmann::json> {
  public:
    std::map<std::string, Listed> tensors;
    std::string trouble = "it is not a table of tensors, each with one dtype, shape and data_offsets";

    bool start_object(size_t /*size*/) override { return list_ == nullptr && ++depth_ <= 2; }
    bool end_object() override { return --depth_ >= 0; }

    bool key(string_t& text) override {
        field_ = text;
        if (depth_ == 2) return true;
        if (tensors.contains(text)) trouble = fmt::format("it lists '{}' twice", printable(text));
        const bool is_new = !tensors.contains(text);
        tensor_ = text == kMetadata ? nullptr : &tensors[text];
        return is_new;
    }

    bool string(string_t& text) override {
        if (depth_ != 2 || list_ != nullptr) return false;
        if (tensor_ == nullptr) return true;
        return field_ == "dtype" && !std::exchange(tensor_->dtype, text);
    }

    bool start_array(size_t /*size*/) override {
        if (depth_ != 2 || tensor_ == nullptr || list_ != nullptr) return false;
        std::optional<Shape>& list = field_ == "shape" ? tensor_->shape : tensor_->offsets;
        if (list || (field_ != "shape" && field_ != "data_offsets")) return false;
        list_ = &list.emplace();
        return true;
    }

    bool end_array() override { return std::exchange(list_, nullptr) != nullptr; }

    bool number_unsigned(number_unsigned_t number) override {
        if (list_ == nullptr || number > INT64_MAX) return false;
        list_->push_back(static_cast<int64_t>(number));
        if (list_->size() > kMostAxes) trouble = fmt::format("a tensor has more than {} axes, the limit", kMostAxes);
        return list_->size() <= kMostAxes;
    }

    bool null() override { return depth_ == 1 && tensor_ == nullptr; }
    bool boolean(bool /*flag*/) override { return false; }
    bool number_integer(number_integer_t /*number*/) override { return false; }
    bool number_float(number_float_t /*number*/, const string_t& /*text*/) override { return false; }
    bool binary(binary_t& /*bytes*/) override { return false; }

    bool parse_error(size_t position, const std::string& /*token*/, const nlohmann::json::exception& /*why*/) override {
        trouble = fmt::format("it is not valid JSON at byte {}", position);
        return false;
    }

  private:
    int depth_ = 0;
    std::string field_;
    Listed* tensor_ = nullptr;  // null in the metadata
    Shape* list_ = nullptr;
};

struct Index {
    std::map<std::string, Listed> tensors;
    int64_t data_start;
};

Index read_index(const InputFile& file) {
    const std::string name = printable(file.path());
    if (file.size() < kSafetensorsLengthBytes + 2) {
        bad_input("{} is cut short: it has only {} bytes", name, file.size());
    }
    uint64_t length = 0;
    file.read(0, std::as_writable_bytes(std::span(&length, 1)));
    if (file.text(kSafetensorsLengthBytes, 1) != "{") bad_input("{} is not a safetensors file", name);
    if (length > kLargestIndex) {
        bad_input("{} claims a header of {} bytes; the limit is {}", name, length, kLargestIndex);
    }
    const int64_t data_start = kSafetensorsLengthBytes + static_cast<int64_t>(length);
    if (data_start > file.size()) bad_input("{} is cut short inside its header", name);

    const auto damaged = [&](const std::string& why) {
        bad_input("{} has a damaged safetensors header: {}", name, why);
    };
    IndexReader reader;
    if (!nlohmann::json::sax_parse(file.text(kSafetensorsLengthBytes, data_start - kSafetensorsLengthBytes), &reader)) {
        damaged(reader.trouble);
    }
    std::vector<Shape> ranges;
    for (const auto& [tensor, listed] : reader.tensors) {
        if (!listed.dtype || !listed.shape || !listed.offsets || listed.offsets->size() != 2) damaged(reader.trouble);
        ranges.push_back(*listed.offsets);
    }
    std::sort(ranges.begin(), ranges.end());
    int64_t end = 0;
    for (const Shape& range : ranges) {
        if (range[0] != end || range[1] < end) damaged("its tensors overlap, or leave a gap");
        end = range[1];
    }
    if (const int64_t held = file.size() - data_start; end != held) {
        bad_input("{} {}: its tensors take {} bytes, but it holds {}", name,
                  end > held ? "is cut short" : "is longer than its header says", end, held);
    }
    return {std::move(reader.tensors), data_start};
}

}  // namespace

Names safetensors_names(const InputFile& file) {
    Names names;
    for (const auto& entry : read_index(file).tensors) names.push_back(entry.first);
    return names;
}

std::unique_ptr<StoredTensor> open_safetensors(std::unique_ptr<InputFile> file, const std::string& tensor,
                                               const TensorHints& hints) {
    Index index = read_index(*file);
    const Listed& listed = index.tensors[tensor];
    const std::string name = file->path() + ":" + tensor;
    const auto* type = std::find_if(kSafetensorsTypes.begin(), kSafetensorsTypes.end(),
                                    [&](const auto& each) { return each.first == listed.dtype; });
    if (type == kSafetensorsTypes.end()) {
        bad_input("{} has the unsupported type '{}'; save it as float32", printable(name),
                  printable(listed.dtype.value_or("").substr(0, 32)));
    }
    const Shape& offsets = *listed.offsets;
    require_stored_bytes(printable(name), *listed.shape, type->second, offsets[1] - offsets[0], "its shape");
    return open_array(
        std::move(file), {name, *listed.shape, stated_or_declared(type->second, hints.dtype)},
        {.offset = index.data_start + offsets[0], .packed = info(type->second).bits == 4, .access = hints.access});
}

}  // namespace rankcheck
