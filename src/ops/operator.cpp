#include "ops/operator.h"

namespace rankcheck {

int64_t Description::extent(std::string_view key, int64_t fallback, std::optional<int64_t> from_files) const {
    if (const std::string raw = files.first_shapeless(); !raw.empty() && !from_files && !keys.has(key)) {
        files.keys().fail(
            raw, "input {} is a raw file, which does not state its shape; set {} and the other shape keys", raw, key);
    }
    return implied_extent(key, fallback, from_files);
}

int64_t Description::implied_extent(std::string_view key, int64_t fallback, std::optional<int64_t> from_files) const {
    const int64_t value = keys.integer(key, from_files.value_or(fallback), 1);
    if (from_files && value != *from_files) {
        keys.fail(key, "{} is {}, but the inputs make it {}; leave the key out", key, value, *from_files);
    }
    return value;
}

InputSpec Description::input(const std::string& name, const Shape& shape, Role role, int64_t group,
                             int64_t token) const {
    return {.name = name,
            .shape = shape,
            .dtype = dtype,
            .generate = data_generator({name, data, dtype, role, shape.back(), group, token})};
}

Description::FileShape Description::file_shape(const std::string& name, const Names& axes) const {
    return FileShape(files.has_shape(name) ? files.shape(name, 0, axes) : Shape{});
}

}  // namespace rankcheck
