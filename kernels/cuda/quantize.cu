#include <bit>

#include "kernels/cuda/codes.cuh"
#include "kernels/cuda/pack.cuh"
#include "kernels/launch.h"
#include "kernels/quantize.h"

namespace rankcheck::kernels::cuda {
namespace {

constexpr int kQuantizeThreads = 128;

struct QuantizeLaunch {
    QuantizeArgs args;
    GroupFinder find;
    int lane_bits;  // 2 to this power of lanes work on each group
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
    const int lanes = 1 << launch.lane_bits;
    const int64_t own = int64_t{static_cast<int>(threadIdx.x) & (lanes - 1)} * Packed::kValues;
    const int64_t step = int64_t{lanes} * Packed::kValues;
    const int64_t in_warp = threadIdx.x % kWarp >> launch.lane_bits;
    // All lanes of a warp must loop together, since they shuffle. A lane past the last group works on an empty group.
    for (int64_t group = thread_in_grid() >> launch.lane_bits; group - in_warp < args.groups.count;
         group += threads_in_grid() >> launch.lane_bits) {
        const GroupPlace place = group < args.groups.count ? launch.find(group) : GroupPlace{};
        const auto read = [&](int64_t i) {
            Packed pack;
            pack.add_values(args.dtype, args.x, place.element + i, place.length - i);
            return pack;
        };
        // A lane keeps its last pack, which in all but very long groups is its only one.
        Packed pack;
        float amax = 0;
        int64_t i = own;
        for (; i < place.length; i += step) {
            pack = read(i);
#pragma unroll
            for (const float value : pack.values) amax = fmaxf(amax, fabsf(value));
        }
        const float scale = choose_scale<Code>(args, group, lanes_max(amax, lanes), own == 0 && place.length > 0);
        for (i -= step; i >= own; i -= step) {
#pragma unroll
            for (int j = 0; j < Packed::kValues; ++j) {
                pack.set_code(j, Code::encode(fminf(fmaxf(pack.values[j] / scale, -Code::kMax), Code::kMax)));
            }
            pack.store_codes(args.codes + place.byte + i * Code::kBits / 8);
            if (i > own) pack = read(i - step);
        }
    }
}

template <class Code, bool kWide>
void quantize(const QuantizeArgs& args, void* stream) {
    const int64_t packs = (args.groups.layout.group - 1) / Pack<Code::kBits, kWide>::kValues + 1;
    const int lane_bits = std::bit_width(static_cast<unsigned>(std::min<int64_t>(packs, kWarp) - 1));
    launch("quantize", quantize_kernel<Code, kWide>, blocks_for(args.groups.count, kQuantizeThreads >> lane_bits),
           kQuantizeThreads, 0, stream, QuantizeLaunch{args, {args.groups}, lane_bits});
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
