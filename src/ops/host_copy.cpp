#include "ops/host_copy.h"

#include <algorithm>
#include <cmath>

#include "ops/wire.h"

namespace rankcheck {

golden::Quantizer quantizer_of(const kernels::Groups& groups) {
    return {.format = groups.format, .scale_type = groups.scale_type, .rule = groups.rule};
}

QuantizedValues QuantizedValues::read(const DeviceMemory& memory, const kernels::Groups& groups, const std::byte* codes,
                                      const std::byte* scales, const float* amax) {
    QuantizedValues values{unpack_codes(groups, memory.read(codes, groups.code_bytes())),
                           groups.scale_bytes() > 0 ? memory.values(scales, groups.scale_type, groups.count)
                                                    : std::vector<float>(groups.count, 1)};
    if (amax == nullptr) return values;
    values.amax = memory.values(reinterpret_cast<const std::byte*>(amax), DType::Fp32, 1)[0];
    values.tensor_scale = quantizer_of(groups).tensor_scale(values.amax);
    return values;
}

void QuantizedValues::write(const DeviceMemory& memory, const kernels::QuantizeArgs& args) const {
    memory.write(args.codes, pack_codes(args.groups, codes));
    if (args.groups.scale_bytes() > 0) memory.write(args.scales, pack(args.groups.scale_type, scales));
}

std::vector<std::vector<double>> read_terms(const DeviceMemory& memory, const kernels::SumArgs& args, Range which) {
    const kernels::Groups& all = args.groups;
    const kernels::Groups groups = all.part(which.begin, which.end);
    std::vector<std::vector<double>> terms;
    for (int part = 0; part < args.parts; ++part) {
        const QuantizedValues values = QuantizedValues::read(
            memory, groups, args.codes + part * all.code_bytes() + all.byte_offset(which.begin),
            args.scales + part * all.scale_bytes() + which.begin * all.bytes_per_scale(), args.amax_of(part));
        std::vector<double>& products = terms.emplace_back(values.codes.begin(), values.codes.end());
        for (int64_t group = 0; group < groups.count; ++group) {
            for (double& product : std::span(products).subspan(groups.element_offset(group), groups.length(group))) {
                product *= values.scales[group] * values.tensor_scale;
            }
        }
    }
    if (args.addend != nullptr) {
        const std::vector<float> addend =
            memory.values(args.addend + all.element_offset(which.begin) * size_of(args.addend_dtype), args.addend_dtype,
                          groups.elements());
        terms.emplace_back(addend.begin(), addend.end());
    }
    for (size_t i = 0; args.gain != 1 && i < terms.size(); ++i) {
        for (double& term : terms[i]) term *= args.gain;
    }
    return terms;
}

AttentionValues::AttentionValues(const DeviceMemory& memory, const kernels::AttentionArgs& call) : args(call) {
    q = memory.values_from(args.q, args.dtype);
    out = memory.values_from(args.out, args.out_dtype());
    const auto floats = [&](const float* array) {
        return array != nullptr ? memory.values_from(reinterpret_cast<const std::byte*>(array), DType::Fp32)
                                : std::vector<float>();
    };
    lse = floats(args.lse);
    sinks = floats(args.sinks);
    alibi_slopes = floats(args.alibi_slopes);
    if (args.mask_kind != kernels::MaskKind::None) mask = memory.values_from(args.mask, args.mask_dtype());
    if (args.cu_seqlens != nullptr) {
        const auto offsets = [&](const int32_t* array) {
            const std::vector<int32_t> values = memory.integers(array, args.sequences + 1);
            return std::vector<int64_t>(values.begin(), values.end());
        };
        query_offsets_ = offsets(args.cu_seqlens);
        key_offsets_ = args.cu_seqlens_k != nullptr ? offsets(args.cu_seqlens_k) : query_offsets_;
    }
    k = args.paged() ? gather(memory, args.k, args.head_dim, args.pages.k_scale, args.k_strides)
                     : memory.values_from(args.k, args.dtype);
    v = args.paged() ? gather(memory, args.v, args.value_dim(), args.pages.v_scale, args.v_strides)
                     : memory.values_from(args.v, args.dtype);
}

std::vector<float> AttentionValues::gather(const DeviceMemory& memory, const std::byte* cache, int dim, float scale,
                                           kernels::HeadStrides& strides) const {
    const kernels::Pages& pages = args.pages;
    const int64_t kv_heads = args.heads / args.heads_per_kv;
    const std::vector<int32_t> table = memory.integers(pages.table, int64_t{args.sequences} * pages.pitch);
    std::vector<float> dense;
    std::vector<float> page;
    for (int64_t request = 0; request < args.sequences; ++request) {
        for (int64_t key = 0; key < key_offsets_[request + 1] - key_offsets_[request]; ++key) {
            if (key % pages.size == 0) {
                const int64_t first = table[request * pages.pitch + key / pages.size] * strides.batch;
                page = memory.values(cache + first * size_of(pages.format), pages.format, strides.batch);
            }
            for (int64_t i = 0; i < kv_heads * dim; ++i) {
                dense.push_back(scale * page[strides.at(0, key % pages.size, i / dim) + i % dim]);
            }
        }
    }
    strides = {.token = kv_heads * dim, .head = dim};
    return dense;
}

golden::Sequence AttentionValues::sequence_of(int query) const {
    return golden::sequence_of(query, query_offsets_, key_offsets_, {{0, args.q_len}, {0, args.kv_len}});
}

Range AttentionValues::keys_in_sight(int query) const {
    return sight().within(sequence_of(query).keys, position(query));
}

int64_t AttentionValues::position(int query) const {
    return sight().position(sequence_of(query), query) + args.shift;
}

std::vector<double> AttentionValues::bias(int batch, int query, int head) const {
    const Range keys = keys_in_sight(query);
    std::vector<double> result(args.kv_len, -HUGE_VAL);
    for (int64_t key = keys.begin; key < keys.end; ++key) {
        const float entry =
            mask.empty() ? 1 : mask[args.mask_strides.at(batch, query, head) + key * args.mask_key_stride];
        result[key] = args.adds_mask() ? entry : entry == 0 ? -HUGE_VAL : 0;
    }
    if (!alibi_slopes.empty()) golden::add_alibi(alibi_slopes[head], position(query), result);
    return result;
}

}  // namespace rankcheck
