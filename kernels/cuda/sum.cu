#include "kernels/cuda/codes.cuh"
#include "kernels/cuda/pack.cuh"
#include "kernels/launch.h"
#include "kernels/quantize.h"

namespace rankcheck::kernels::cuda {
namespace {

constexpr int kSumThreads = 256;

struct SumLaunch {
    SumArgs args;
    Scaling scaling;
};

template <class Packed>
__host__ __device__ int64_t packs_per_group(const Groups& groups) {
    return (groups.layout.group + Packed::kValues - 1) / Packed::kValues;
}

template <class Code, bool kWide>
__global__ void sum_kernel(SumLaunch launch) {
    const SumArgs& args = launch.args;
    using Packed = Pack<Code::kBits, kWide>;
    const Groups& groups = args.groups;
    const int64_t packs = packs_per_group<Packed>(groups);
    const int64_t part_bytes = groups.code_bytes();
    for (int64_t index = thread_in_grid(); index < groups.count * packs; index += threads_in_grid()) {
        const int64_t group = index / packs;
        const int64_t offset = index % packs * Packed::kValues;
        const int64_t count = groups.length(group) - offset;
        if (count <= 0) continue;
        const int64_t byte = groups.byte_offset(group) + offset * Code::kBits / 8;
        Packed pack;
        for (int part = 0; part < args.parts; ++part) {
            const float amax = args.amax != nullptr ? *args.amax_of(part) : 0;
            const float scale = launch.scaling.group_scale(args.scales, part * groups.count + group, amax);
            const float outer = launch.scaling.tensor_scale(amax);
            pack.load_codes(args.codes + part * part_bytes + byte, count);
#pragma unroll
            for (int j = 0; j < Packed::kValues; ++j) {
                // The intrinsics keep nvcc from fusing, so that every device gives the same bits.
                const float term = __fmul_rn(Code::decode(pack.code(j)), scale);
                pack.values[j] =
                    __fadd_rn(pack.values[j], std::is_same_v<Code, Fp4Code> ? __fmul_rn(term, outer) : term);
            }
        }
        const int64_t first = groups.element_offset(group) + offset;
        if (args.addend != nullptr) pack.add_values(args.addend_dtype, args.addend, first, count);
#pragma unroll
        for (float& value : pack.values) value = __fmul_rn(value, args.gain);
        pack.store_values(args.dtype, args.out, first, count);
    }
}

template <class Code, bool kWide>
void sum(const SumArgs& args, void* stream) {
    const int64_t packs = args.groups.count * packs_per_group<Pack<Code::kBits, kWide>>(args.groups);
    launch("sum", sum_kernel<Code, kWide>, blocks_for(packs, kSumThreads), kSumThreads, 0, stream,
           SumLaunch{args, Scaling(args.groups)});
}

}  // namespace

std::string_view queue_sum(const SumArgs& args, void* stream) {
    require_known_types(args);
    const bool wide = fits_wide_packs(args.groups.layout, {args.codes, args.addend, args.out});
    const auto with = [&]<class Code>(Code) {
        with_width<Code>(wide, [&](auto width) { sum<Code, decltype(width)::value>(args, stream); });
    };
    if (args.groups.format == DType::HiFloat8) {
        with(HiFloat8Code{});
    } else {
        with_code(args.groups.format, with);
    }
    return wide ? "sum_16b" : "sum";
}

const Registration kSumKernel("cuda", queue_sum);

}  // namespace rankcheck::kernels::cuda
