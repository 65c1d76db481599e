// Quantized data as it travels: a buffer of codes and a buffer of scales.
#pragma once

#include "kernels/quantize.h"
#include "ops/operator.h"

namespace rankcheck {

// Between the values of codes and their bytes.
Bytes pack_codes(const kernels::Groups& groups, std::span<const float> values);
std::vector<float> unpack_codes(const kernels::Groups& groups, const Bytes& codes);

struct Wire {
    std::byte* codes;
    std::byte* scales;

    // Asks for room for `parts` copies of `groups`.
    static void reserve(std::vector<BufferSpec>& specs, const std::string& name, const kernels::Groups& groups,
                        int parts = 1) {
        specs.push_back({name + " codes", elements({groups.code_bytes(), parts})});
        specs.push_back({name + " scales", elements({groups.scale_bytes(), parts})});
    }

    Wire(std::byte* code_buffer, std::byte* scale_buffer) : codes(code_buffer), scales(scale_buffer) {}
    Wire(Execution& execution, const std::string& name)
        : Wire(execution.buffer(name + " codes"), execution.buffer(name + " scales")) {}

    // Where `groups` start, if this holds all groups from the first on.
    Wire at(const kernels::Groups& groups) const {
        return {codes + groups.layout.first_byte(groups.first), scales + groups.first * groups.bytes_per_scale()};
    }

    // Where copy `index` of `groups` starts.
    Wire part(const kernels::Groups& groups, int index) const {
        return {codes + index * groups.code_bytes(), scales + index * groups.scale_bytes()};
    }

    void send(Messages& messages, int peer, const kernels::Groups& groups) const {
        messages.sends.push_back({peer, codes, groups.code_bytes()});
        messages.sends.push_back({peer, scales, groups.scale_bytes()});
    }

    void receive(Messages& messages, int peer, const kernels::Groups& groups) const {
        messages.receives.push_back({peer, codes, groups.code_bytes()});
        messages.receives.push_back({peer, scales, groups.scale_bytes()});
    }

    kernels::QuantizeArgs quantize(const kernels::Groups& groups, DType dtype, const std::byte* x) const {
        return {groups, dtype, x, codes, scales};
    }

    kernels::SumArgs sum(const kernels::Groups& groups, int parts, DType dtype, std::byte* out) const {
        return {.groups = groups, .parts = parts, .codes = codes, .scales = scales, .dtype = dtype, .out = out};
    }
};

}  // namespace rankcheck
