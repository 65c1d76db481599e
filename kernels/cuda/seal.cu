#include "kernels/cuda/common.cuh"
#include "kernels/launch.h"
#include "kernels/seal.h"

namespace rankcheck::kernels::cuda {
namespace {

constexpr int kSealThreads = 128;
constexpr int kWordsPerThread = 128;

// Each word is mixed with its place, one to one, so a change of one word always shows. The sum takes any order.
__global__ void seal_kernel(SealArgs args) {
    using Sum = unsigned long long;
    Sum sum = 0;
    for (int64_t index = thread_in_grid(); index < args.bytes / 2; index += threads_in_grid()) {
        const Sum mixed = (static_cast<Sum>(index) << 16 | as<uint16_t>(args.data)[index]) * 0x9E3779B97F4A7C15;
        sum += (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93;
    }
    atomicAdd(as<Sum>(args.seal), sum);
}

}  // namespace

std::string_view queue_seal(const SealArgs& args, void* stream) {
    launch("seal", seal_kernel, blocks_for(args.bytes / 2, kWordsPerThread * kSealThreads), kSealThreads, 0, stream,
           args);
    return "seal";
}

const Registration kSealKernel("cuda", queue_seal);

}  // namespace rankcheck::kernels::cuda
