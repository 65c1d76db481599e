#include "kernels/cuda/codes.cuh"
#include "kernels/cuda/pack.cuh"
#include "kernels/launch.h"
#include "kernels/quantize.h"

namespace rankcheck::kernels::cuda {
namespace {

constexpr int kQuantizeThreads = 128;

struct QuantizeLaunch {
    QuantizeArgs args;
    Scaling scaling;
    int lanes;  // how many work on each group; a power of two
};

// The first of the group's values that has this magnitude. The whole warp must call it.
template <class Packed>
__device__ float signed_extreme(const QuantizeLaunch& launch, int64_t first, int64_t length, float amax) {
    const int64_t lanes = launch.lanes;
    int place = INT32_MAX;
    for (int64_t i = threadIdx.x % lanes * Packed::kValues; i < length && place == INT32_MAX;
         i += lanes * Packed::kValues) {
        Packed pack;
        pack.add_values(launch.args.dtype, launch.args.x, first + i, length - i);
#pragma unroll
        for (int j = Packed::kValues - 1; j >= 0; --j) {
            if (fabsf(pack.values[j]) == amax) place = static_cast<int>(i + j);
        }
    }
    for (int step = 1; step < lanes; step *= 2) {
        const int other = __shfl_xor_sync(kAllLanes, place, step);
        place = other < place ? other : place;
    }
    Pack<8, false> one;
    if (place < length) one.add_values(launch.args.dtype, launch.args.x, first + place, 1);
    return one.values[0];
}

template <class Code, bool kWide>
__global__ void quantize_kernel(QuantizeLaunch launch) {
    using Packed = Pack<Code::kBits, kWide>;
    const QuantizeArgs& args = launch.args;
    const Scaling& scaling = launch.scaling;
    const float tensor_amax = args.amax != nullptr ? *args.amax : 0;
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
        amax = lanes_max(amax, launch.lanes);
        const Scaling::Factors factors = scaling.factors(
            scaling.takes_sign() ? signed_extreme<Packed>(launch, first, length, amax) : amax, tensor_amax);
        if (lane == 0 && length > 0) scaling.write(args.scales, group, factors.bits);
        for (int64_t i = lane * Packed::kValues; i < length; i += lanes * Packed::kValues) {
            Packed pack;
            pack.add_values(args.dtype, args.x, first + i, length - i);
#pragma unroll
            for (int j = 0; j < Packed::kValues; ++j) {
                pack.set_code(j, Code::encode(scaling.quotient(pack.values[j], factors.factor)));
            }
            pack.store_codes(args.codes + args.groups.byte_offset(group) + i * Code::kBits / 8, length - i);
        }
    }
}

template <class Code, bool kWide>
void quantize(const QuantizeArgs& args, void* stream) {
    int lanes = 1;
    while (lanes < kWarp && lanes * Pack<Code::kBits, kWide>::kValues < args.groups.layout.group) lanes *= 2;
    launch("quantize", quantize_kernel<Code, kWide>, blocks_for(args.groups.count, kQuantizeThreads / lanes),
           kQuantizeThreads, 0, stream, QuantizeLaunch{args, Scaling(args.groups), lanes});
}

}  // namespace

std::string_view queue_quantize(const QuantizeArgs& args, void* stream) {
    require_known_types(args);
    const bool wide = fits_wide_packs(args.groups.layout, {args.x, args.codes});
    with_code(args.groups.format, [&]<class Code>(Code) {
        with_width<Code>(wide, [&](auto width) { quantize<Code, decltype(width)::value>(args, stream); });
    });
    return wide ? "quantize_16b" : "quantize";
}

const Registration kQuantizeKernel("cuda", queue_quantize);

}  // namespace rankcheck::kernels::cuda
