#include "core/tensor.h"

#include <algorithm>
#include <bit>
#include <boost/algorithm/string/join.hpp>
#include <charconv>
#include <stdexcept>

#include "core/text.h"

namespace rankcheck {

static_assert(std::endian::native == std::endian::little);

int64_t elements(const Shape& shape) {
    int64_t count = 1;
    for (const int64_t extent : shape) {
        if (__builtin_mul_overflow(count, extent, &count) || count > kMostElements) {
            throw std::length_error("a tensor of shape " + to_string(shape) + " cannot fit in memory");
        }
    }
    return count;
}

std::string to_string(const Shape& shape) {
    Names extents;
    for (const int64_t extent : shape) extents.push_back(std::to_string(extent));
    return "[" + boost::join(extents, ", ") + "]";
}

std::optional<Shape> parse_shape(std::string_view text) {
    const auto skip = [&text](std::string_view characters) {
        text.remove_prefix(std::min(text.find_first_not_of(characters), text.size()));
    };
    if (text.starts_with("torch.Size")) text.remove_prefix(10);
    skip("([ ");
    Shape shape;
    for (int64_t count = 1; text.find_first_not_of(")] ") != std::string_view::npos; skip(" ")) {
        int64_t extent = 0;
        const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), extent);
        // An extent with a leading zero is refused, so that "1,024" is not read as the shape [1, 24].
        if (error != std::errc() || text[0] == '0' || extent < 1 || extent > kMostElements / count) return std::nullopt;
        count *= extent;
        shape.push_back(extent);
        text.remove_prefix(end - text.data());
        skip(" ");
        if (text.find_first_of(",xX*") == 0) text.remove_prefix(1);
    }
    return shape.empty() ? std::nullopt : std::optional(shape);
}

Shape coordinates(const Shape& shape, int64_t index) {
    Shape result(shape.size());
    for (size_t axis = shape.size(); axis-- > 0;) {
        result[axis] = index % shape[axis];
        index /= shape[axis];
    }
    return result;
}

Range even_part(int64_t total, int64_t parts, int64_t index) {
    const auto start = [&](int64_t part) { return part * (total / parts) + std::min(part, total % parts); };
    return {start(index), start(index + 1)};
}

namespace {

template <class Word>
uint64_t load_word(const void* array, int64_t index) {
    Word word = 0;
    std::memcpy(&word, static_cast<const std::byte*>(array) + index * sizeof(Word), sizeof(Word));
    return word;
}

template <class Word>
void store_word(void* array, int64_t index, uint64_t code) {
    const auto word = static_cast<Word>(code);
    std::memcpy(static_cast<std::byte*>(array) + index * sizeof(Word), &word, sizeof(Word));
}

}  // namespace

double load(DType type, const void* array, int64_t index) {
    switch (size_of(type)) {
        case 1: return decode(type, load_word<uint8_t>(array, index) & ((1U << info(type).bits) - 1));
        case 2: return decode(type, load_word<uint16_t>(array, index));
        case 4: return decode(type, load_word<uint32_t>(array, index));
        default: return decode(type, load_word<uint64_t>(array, index));
    }
}

void store(DType type, void* array, int64_t index, double value) {
    const uint64_t code = encode(type, value);
    switch (size_of(type)) {
        case 1: store_word<uint8_t>(array, index, code); break;
        case 2: store_word<uint16_t>(array, index, code); break;
        case 4: store_word<uint32_t>(array, index, code); break;
        default: store_word<uint64_t>(array, index, code);
    }
}

}  // namespace rankcheck
