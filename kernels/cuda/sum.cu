#include "kernels/cuda/codes.cuh"
#include "kernels/cuda/pack.cuh"
#include "kernels/launch.h"
#include "kernels/quantize.h"

namespace rankcheck::kernels::cuda {
namespace {

constexpr int kSumThreads = 256;

struct SumLaunch {
    SumArgs args;
    GroupFinder find;
    int64_t packs;  // in a group
    int64_t part_bytes;
};

template <class Code, bool kWide>
__global__ void sum_kernel(SumLaunch launch) {
    using Packed = Pack<Code::kBits, kWide>;
    const SumArgs& args = launch.args;
    const Groups& groups = args.groups;
    for (int64_t index = thread_in_grid(); index < groups.count * launch.packs; index += threads_in_grid()) {
        const int64_t group = index / launch.packs;
        const int64_t offset = (index - group * launch.packs) * Packed::kValues;
        const GroupPlace place = launch.find(group);
        const int64_t count = place.length - offset;
        if (count <= 0) continue;
        const int64_t byte = place.byte + offset * Code::kBits / 8;
        Packed pack;
        for (int part = 0; part < args.parts; ++part) {
            const int64_t at = part * groups.count + group;
            const float scale = groups.scale_type == DType::Fp32 ? as<float>(args.scales)[at]
                                                                 : decode_e8m0(as<uint8_t>(args.scales)[at]);
            pack.load_codes(args.codes + part * launch.part_bytes + byte);
#pragma unroll
            for (int j = 0; j < Packed::kValues; ++j) {
                // The intrinsics keep nvcc from fusing, so that every device gives the same bits.
                pack.values[j] = __fadd_rn(pack.values[j], __fmul_rn(Code::decode(pack.code(j)), scale));
            }
        }
        const int64_t first = place.element + offset;
        if (args.addend != nullptr) pack.add_values(args.addend_dtype, args.addend, first, count);
        pack.store_values(args.dtype, args.out, first, count);
    }
}

template <class Code, bool kWide>
void sum(const SumArgs& args, void* stream) {
    const int64_t packs = (args.groups.layout.group - 1) / Pack<Code::kBits, kWide>::kValues + 1;
    launch("sum", sum_kernel<Code, kWide>, blocks_for(args.groups.count * packs, kSumThreads), kSumThreads, 0, stream,
           SumLaunch{args, {args.groups}, packs, args.groups.code_bytes()});
}

}  // namespace

std::string_view queue_sum(const SumArgs& args, void* stream) {
    require_known_types(args);
    const bool wide = fits_wide_packs(args.groups.layout, {args.codes, args.addend, args.out});
    const auto with = [&]<class Code>(Code) { wide ? sum<Code, true>(args, stream) : sum<Code, false>(args, stream); };
    if (args.groups.format == DType::HiFloat8) {
        with(HiFloat8Code{});
    } else {
        with_code(args.groups.format, with);
    }
    return wide ? "sum_16b" : "sum";
}

const Registration kSumKernel("cuda", queue_sum);

}  // namespace rankcheck::kernels::cuda
