#include "kernels/cuda/codes.cuh"
#include "kernels/cuda/pack.cuh"
#include "kernels/launch.h"
#include "kernels/quantize.h"

namespace rankcheck::kernels::cuda {
namespace {

constexpr int kQuantizeThreads = 128;

struct QuantizeLaunch {
    QuantizeArgs args;
    int lanes;  // how many work on each group; a power of two
};

// Gives the group's scale, and writes it from one of the lanes.
template <class Code>
__device__ float choose_scale(const QuantizeArgs& args, int64_t group, float amax, bool writes) {
    if (args.groups.scale_type == DType::Fp32) {
        const float quotient = amax / Code::kMax;
        const float scale = quotient > 0 ? quotient : 1;
        if (writes) as<float>(args.scales)[group] = scale;
        return scale;
    }
    const int code =
        static_cast<int>(__float_as_uint(amax) >> 23) - static_cast<int>(__float_as_uint(Code::kMax) >> 23) + 127;
    const auto clamped = static_cast<uint8_t>(code < 0 ? 0 : code);
    if (writes) as<uint8_t>(args.scales)[group] = clamped;
    return decode_e8m0(clamped);
}

template <class Code, bool kWide>
__global__ void quantize_kernel(QuantizeLaunch launch) {
    using Packed = Pack<Code::kBits, kWide>;
    const QuantizeArgs& args = launch.args;
    const int64_t lanes = launch.lanes;
    const int64_t lane = threadIdx.x % lanes;
    const int64_t in_warp = threadIdx.x % kWarp / lanes;
    // All lanes of a warp must loop together, since they shuffle. A lane past the last group works on an empty group.
    for (int64_t group = thread_in_grid() / lanes; group - in_warp < args.groups.count;
         group += threads_in_grid() / lanes) {
        const int64_t length = group < args.groups.count ? args.groups.length(group) : 0;
        const int64_t first = args.groups.element_offset(group);
        float amax = 0;
        for (int64_t i = lane * Packed::kValues; i < length; i += lanes * Packed::kValues) {
            Packed pack;
            pack.add_values(args.dtype, args.x, first + i, length - i);
#pragma unroll
            for (const float value : pack.values) amax = fmaxf(amax, fabsf(value));
        }
        const float scale = choose_scale<Code>(args, group, lanes_max(amax, launch.lanes), lane == 0 && length > 0);
        for (int64_t i = lane * Packed::kValues; i < length; i += lanes * Packed::kValues) {
            Packed pack;
            pack.add_values(args.dtype, args.x, first + i, length - i);
#pragma unroll
            for (int j = 0; j < Packed::kValues; ++j) {
                pack.set_code(j, Code::encode(fminf(fmaxf(pack.values[j] / scale, -Code::kMax), Code::kMax)));
            }
            pack.store_codes(args.codes + args.groups.byte_offset(group) + i * Code::kBits / 8);
        }
    }
}

template <class Code, bool kWide>
void quantize(const QuantizeArgs& args, void* stream) {
    int lanes = 1;
    while (lanes < kWarp && lanes * Pack<Code::kBits, kWide>::kValues < args.groups.layout.group) lanes *= 2;
    launch("quantize", quantize_kernel<Code, kWide>, blocks_for(args.groups.count, kQuantizeThreads / lanes),
           kQuantizeThreads, 0, stream, QuantizeLaunch{args, lanes});
}

}  // namespace

std::string_view queue_quantize(const QuantizeArgs& args, void* stream) {
    require_known_types(args);
    const bool wide = fits_wide_packs(args.groups.layout, {args.x, args.codes});
    with_code(args.groups.format, [&]<class Code>(Code) {
        wide ? quantize<Code, true>(args, stream) : quantize<Code, false>(args, stream);
    });
    return wide ? "quantize_16b" : "quantize";
}

const Registration kQuantizeKernel("cuda", queue_quantize);

}  // namespace rankcheck::kernels::cuda
