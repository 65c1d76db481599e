#include <numeric>

#include "kernels/cuda/common.cuh"
#include "tests/planted/scenario.h"

namespace rankcheck::planted {
namespace {

using namespace kernels::cuda;

constexpr unsigned kCount = 64;

struct Task {
    const float* in;
    float* out;
    bool mistake;
};

// Each kernel, when right, writes its input reversed.
void run_reversal(void (*kernel)(Task), bool mistake) {
    std::vector<float> values(kCount);
    std::iota(values.begin(), values.end(), 1.0F);
    const Task task{on_device(values), on_device(std::vector<float>(kCount)), mistake};
    launch("planted", kernel, 1, kCount, kCount * sizeof(float), nullptr, task);
    expect(from_device(task.out, kCount, nullptr) == std::vector<float>(values.rbegin(), values.rend()));
}

__device__ float* staged() {
    return as<float>(shared_memory());
}

__device__ unsigned mirror() {
    return kCount - 1 - threadIdx.x;
}

__global__ void no_barrier(Task task) {
    staged()[threadIdx.x] = task.in[threadIdx.x];
    if (!task.mistake) __syncthreads();
    task.out[threadIdx.x] = staged()[mirror()];
}

__global__ void split_barrier(Task task) {
    staged()[threadIdx.x] = task.in[threadIdx.x];
    if (task.mistake && threadIdx.x < 32) {
        __syncthreads();
        return;
    }
    __syncthreads();
    task.out[threadIdx.x] = staged()[mirror()];
}

__global__ void exit_before_barrier(Task task) {
    task.out[threadIdx.x] = task.in[mirror()];
    if (task.mistake && threadIdx.x == 40) return;
    __syncthreads();
}

__global__ void divergent_shuffle(Task task) {
    float value = task.in[threadIdx.x ^ 32];
    if (!task.mistake || threadIdx.x % 2 == 0) value = __shfl_xor_sync(kAllLanes, value, 31);
    task.out[threadIdx.x] = value;
}

__global__ void unwritten_shared(Task task) {
    if (!task.mistake || threadIdx.x != 7) staged()[threadIdx.x] = 0;
    task.out[threadIdx.x] = task.in[mirror()] + staged()[threadIdx.x];
}

__global__ void read_past_end(Task task) {
    task.out[threadIdx.x] = task.in[mirror() + (task.mistake ? 1 : 0)];
}

__global__ void write_before_start(Task task) {
    task.out[threadIdx.x] = task.in[mirror()];
    if (task.mistake) task.out[-1] = 0;
}

__global__ void shared_overrun(Task task) {
    staged()[threadIdx.x + (task.mistake ? 1 : 0)] = 0;
    task.out[threadIdx.x] = task.in[mirror()];
}

template <bool kMisaligned>
__global__ void async_copy(Task task) {
    if (threadIdx.x % 4 == 0) {
        cp_async(staged() + threadIdx.x,
                 task.in + threadIdx.x + (kMisaligned && task.mistake && threadIdx.x == 0 ? 1 : 0), true);
    }
    cp_async_commit();
    if (kMisaligned || !task.mistake) cp_async_wait<0>();
    __syncthreads();
    task.out[threadIdx.x] = staged()[mirror()];
}

// Adds 1.5 * 2^-24 to 1. Rounding to nearest would give the next float, and a tensor core gives 1.
__global__ void small_addend(Task task) {
    const uint32_t a[4] = {threadIdx.x % 4 == 0 ? 0x33C0U : 0, 0, 0, 0};
    float c[4] = {1, 1, 1, 1};
    mma<__nv_bfloat16>(c, a, threadIdx.x % 4 == 0 ? 0x3F80U : 0, 0);
    const float expected = task.mistake ? 1 + 0x1.8p-24F : 1;
    task.out[threadIdx.x] = c[0] == expected ? task.in[mirror()] : 0;
}

template <void (*kKernel)(Task)>
void reversal(bool mistake) {
    run_reversal(kKernel, mistake);
}

}  // namespace

Scenarios kernel_scenarios() {
    return {
        {"no-barrier", reversal<no_barrier>},
        {"split-barrier", reversal<split_barrier>},
        {"exit-before-barrier", reversal<exit_before_barrier>},
        {"divergent-shuffle", reversal<divergent_shuffle>},
        {"unwritten-shared", reversal<unwritten_shared>},
        {"read-past-end", reversal<read_past_end>},
        {"write-before-start", reversal<write_before_start>},
        {"shared-overrun", reversal<shared_overrun>},
        {"no-copy-wait", reversal<async_copy<false>>},
        {"misaligned-copy", reversal<async_copy<true>>},
        {"mma-rounds-to-nearest", reversal<small_addend>},
    };
}

}  // namespace rankcheck::planted
