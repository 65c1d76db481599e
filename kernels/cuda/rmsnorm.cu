#include "kernels/cuda/common.cuh"
#include "kernels/launch.h"
#include "kernels/rmsnorm.h"

namespace rankcheck::kernels::cuda {
namespace {

constexpr int kNormThreads = 128;

// A warp takes a row. Each lane reads back only what it wrote itself.
template <class T>
__global__ void rmsnorm_kernel(RmsNormArgs args) {
    const int64_t lane = threadIdx.x % kWarp;
    for (int64_t row = thread_in_grid() / kWarp; row < args.rows; row += threads_in_grid() / kWarp) {
        const int64_t first = row * args.hidden;
        T* residual = as<T>(args.residual) + first;
        float squares = 0;
        for (int64_t i = lane; i < args.hidden; i += kWarp) {
            const T sum =
                from_float<T>(to_float(as<T>(args.sum)[first + i]) + to_float(as<T>(args.residual_in)[first + i]));
            residual[i] = sum;
            squares += to_float(sum) * to_float(sum);
        }
        const float gain = 1 / sqrtf(lanes_sum(squares, kWarp) / static_cast<float>(args.hidden) + args.eps);
        for (int64_t i = lane; i < args.hidden; i += kWarp) {
            const float weight = to_float(as<T>(args.weight)[i]) + args.weight_offset;
            as<T>(args.out)[first + i] = from_float<T>(to_float(residual[i]) * gain * weight);
        }
    }
}

}  // namespace

std::string_view queue_rmsnorm(const RmsNormArgs& args, void* stream) {
    with_element_type(args.dtype, [&]<class T>(T) {
        launch("rmsnorm", rmsnorm_kernel<T>, blocks_for(args.rows, kNormThreads / kWarp), kNormThreads, 0, stream,
               args);
    });
    return "rmsnorm";
}

const Registration kRmsNormKernel("cuda", queue_rmsnorm);

}  // namespace rankcheck::kernels::cuda
