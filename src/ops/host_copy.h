// The operands of a kernel call, read back from the device as plain values.
#pragma once

#include <vector>

#include "golden/quantizer.h"
#include "golden/visibility.h"
#include "kernels/attention.h"
#include "kernels/launch.h"
#include "kernels/quantize.h"
#include "ops/device_memory.h"

namespace rankcheck {

golden::Quantizer quantizer_of(const kernels::Groups& groups);

// Consecutive groups, decoded but not yet multiplied.
struct QuantizedValues {
    std::vector<float> codes;   // one for each element
    std::vector<float> scales;  // one for each group; 1 if only the tensor has a scale
    float amax = 0;             // of the tensor, if the groups need it
    double tensor_scale = 1;

    static QuantizedValues read(const DeviceMemory& memory, const kernels::Groups& groups, const std::byte* codes,
                                const std::byte* scales, const float* amax);
    void write(const DeviceMemory& memory, const kernels::QuantizeArgs& args) const;
};

// The exact terms of a sum in some of its groups, [parts and addend][elements].
std::vector<std::vector<double>> read_terms(const DeviceMemory& memory, const kernels::SumArgs& args, Range which);

// Each operand from its pointer to the end of its buffer, so that the call's strides apply to it. A paged cache is
// gathered and scaled, and `args` then has the strides of that copy.
struct AttentionValues {
    AttentionValues(const DeviceMemory& memory, const kernels::AttentionArgs& call);

    golden::Sequence sequence_of(int query) const;
    Range keys_in_sight(int query) const;  // before the mask
    int64_t position(int query) const;

    // What is added to a score: the float mask's value and ALiBi's, and -infinity for a key that is hidden.
    std::vector<double> bias(int batch, int query, int head) const;
    bool has_bias() const { return !mask.empty() || !alibi_slopes.empty(); }

    kernels::AttentionArgs args;
    std::vector<float> q;
    std::vector<float> k;
    std::vector<float> v;
    std::vector<float> out;
    std::vector<float> lse;  // empty if the call has none
    std::vector<float> mask;
    std::vector<float> sinks;
    std::vector<float> alibi_slopes;

  private:
    golden::Sight sight() const { return {false, args.left, args.right, args.chunk, args.top_left}; }
    std::vector<float> gather(const DeviceMemory& memory, const std::byte* cache, int dim, float scale,
                              kernels::HeadStrides& strides) const;

    std::vector<int64_t> query_offsets_;
    std::vector<int64_t> key_offsets_;
};

}  // namespace rankcheck
