#include "io/stored_type.h"

#include <algorithm>
#include <cmath>

#include "core/error.h"

namespace rankcheck {

int64_t stored_bytes(const std::string& name, const Shape& shape, int bits) {
    if (shape.size() > kMostAxes) bad_input("{} has {} axes; the limit is {}", name, shape.size(), kMostAxes);
    double count = 1;
    for (const int64_t extent : shape) count *= extent < 0 ? HUGE_VAL : std::max(1.0, static_cast<double>(extent));
    if (count > kMostElements) {
        bad_input("{} claims the shape {}; the limit is 2^46 elements", name, to_string(shape));
    }
    return ceil_div(elements(shape) * bits, 8);
}

void require_stored_bytes(const std::string& name, const Shape& shape, DType dtype, int64_t held,
                          const std::string& claim) {
    const int64_t needed = stored_bytes(name, shape, info(dtype).bits);
    if (needed == held) return;
    bad_input("{} {}: {} of {} takes {} bytes, but it holds {}", name,
              needed > held ? "is cut short" : "is longer than " + claim + " says", to_string(shape), name_of(dtype),
              needed, held);
}

DType opaque_type(const std::string& name, int64_t bytes, const TensorHints& hints) {
    const std::optional<DType> given = hints.dtype ? hints.dtype : hints.opaque_dtype;
    if (given && size_of(*given) == bytes) return *given;
    bad_input("{} holds raw {}-byte values and does not say of which type{}; save it as float32, or {}", name, bytes,
              given ? fmt::format(", and they are not {}", name_of(*given)) : "", hints.how_to_declare);
}

DType stated_or_declared(DType stated, std::optional<DType> declared) {
    if (declared == DType::Bf16 && (stated == DType::Int16 || stated == DType::Uint16)) return *declared;
    const bool narrow_float = declared && info(*declared).bits == 8 && !is_integer(*declared);
    return narrow_float && stated == DType::Uint8 ? *declared : stated;
}

void swap_byte_order(std::span<std::byte> bytes, int64_t size) {
    for (auto value = bytes.begin(); value != bytes.end(); value += size) std::reverse(value, value + size);
}

}  // namespace rankcheck
