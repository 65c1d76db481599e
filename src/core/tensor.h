// Shapes, index ranges, and values in their stored form. All tensors are row-major.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "core/dtype.h"

namespace rankcheck {

using Shape = std::vector<int64_t>;
using Bytes = std::vector<std::byte>;

// No tensor may be larger, which keeps every byte offset and every sum of sizes far from overflow.
constexpr int64_t kMostElements = int64_t{1} << 46;

// Throws std::length_error for more than kMostElements.
int64_t elements(const Shape& shape);
std::string to_string(const Shape& shape);
// From "4,1024", "4x1024", "(4, 1024)" or "[4, 1024]". Empty unless it is a shape within the limit.
std::optional<Shape> parse_shape(std::string_view text);

Shape coordinates(const Shape& shape, int64_t index);

constexpr int64_t ceil_div(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

struct Range {
    int64_t begin = 0;
    int64_t end = 0;

    int64_t size() const { return end - begin; }
    bool holds(int64_t index) const { return begin <= index && index < end; }
};

// Part `index` of `total` items cut into `parts`, the first ones longer by one.
Range even_part(int64_t total, int64_t parts, int64_t index);

// Element `index` of a little-endian array of `type`, each element in size_of(type) bytes.
double load(DType type, const void* array, int64_t index);
void store(DType type, void* array, int64_t index, double value);

// The first values.size() elements of such an array.
void load_array(DType type, const void* array, std::span<double> values);

Bytes pack(DType type, std::span<const float> values);
std::vector<float> unpack(DType type, std::span<const std::byte> bytes);

}  // namespace rankcheck
