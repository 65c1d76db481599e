#include "ops/wire.h"

namespace rankcheck {
namespace {

// Calls visit(element, bit) with where each element's code begins. Codes of 8 bits simply follow each other.
template <class Visit>
void for_each_code(const kernels::Groups& groups, const Visit& visit) {
    for (int64_t group = 0; group < groups.count; ++group) {
        const int64_t first_element = groups.element_offset(group);
        const int64_t first_bit = groups.byte_offset(group) * 8;
        for (int64_t i = 0, length = groups.length(group); i < length; ++i) {
            visit(first_element + i, first_bit + i * groups.layout.bits);
        }
    }
}

}  // namespace

Bytes pack_codes(const kernels::Groups& groups, std::span<const float> values) {
    Bytes singles = pack(groups.format, values.first(groups.elements()));
    if (groups.layout.bits == 8) return singles;
    Bytes codes(groups.code_bytes());
    for_each_code(groups, [&](int64_t element, int64_t bit) {
        codes[bit / 8] |= singles[element] << bit % 8;
        if (bit % 8 + groups.layout.bits > 8) codes[bit / 8 + 1] |= singles[element] >> (8 - bit % 8);
    });
    return codes;
}

std::vector<float> unpack_codes(const kernels::Groups& groups, const Bytes& codes) {
    if (groups.layout.bits == 8) return unpack(groups.format, std::span(codes).first(groups.elements()));
    Bytes singles(groups.elements());
    for_each_code(groups, [&](int64_t element, int64_t bit) {
        singles[element] = codes[bit / 8] >> bit % 8;
        if (bit % 8 + groups.layout.bits > 8) singles[element] |= codes[bit / 8 + 1] << (8 - bit % 8);
    });
    return unpack(groups.format, singles);
}

}  // namespace rankcheck
