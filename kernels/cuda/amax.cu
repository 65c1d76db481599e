#include "kernels/cuda/common.cuh"
#include "kernels/launch.h"
#include "kernels/quantize.h"

namespace rankcheck::kernels::cuda {
namespace {

constexpr int kAmaxThreads = 128;
constexpr int kValuesPerThread = 128;

// As signed integers, magnitudes keep their order, and poison is below them all.
template <class T>
__global__ void amax_kernel(AmaxArgs args) {
    float amax = 0;
    for (int64_t index = thread_in_grid(); index < args.count; index += threads_in_grid()) {
        amax = fmaxf(amax, fabsf(to_float(as<T>(args.x)[index])));
    }
    amax = lanes_max(amax, kWarp);
    if (threadIdx.x % kWarp == 0) atomicMax(reinterpret_cast<int*>(args.amax), static_cast<int>(__float_as_uint(amax)));
}

}  // namespace

std::string_view queue_amax(const AmaxArgs& args, void* stream) {
    with_element_type(args.dtype, [&]<class T>(T) {
        launch("amax", amax_kernel<T>, blocks_for(args.count, kValuesPerThread * kAmaxThreads), kAmaxThreads, 0, stream,
               args);
    });
    return "amax";
}

const Registration kAmaxKernel("cuda", queue_amax);

}  // namespace rankcheck::kernels::cuda
