// The launch helper and the PTX wrappers. This is the only header with two forms: the emulator's include path
// puts tests/sim/include/kernels/cuda/ptx.cuh in its place.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "core/dtype.h"
#include "kernels/cuda/check.h"

namespace rankcheck::kernels::cuda {

template <class Args>
void launch(const char* name, void (*kernel)(Args), unsigned blocks, unsigned threads, size_t shared_bytes,
            void* stream, const Args& args) {
    constexpr size_t kSharedWithoutAsking = 48 * 1024;
    if (shared_bytes > kSharedWithoutAsking) {
        check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, static_cast<int>(shared_bytes)),
              name);
    }
    kernel<<<blocks, threads, shared_bytes, static_cast<cudaStream_t>(stream)>>>(args);
    check(cudaGetLastError(), name);
}

// The block's shared memory. Kernels declare none of their own, which the emulator could not see.
__device__ inline std::byte* shared_memory() {
    extern __shared__ __align__(128) std::byte memory[];
    return memory;
}

__device__ inline uint32_t shared_address(const void* pointer) {
    return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// 2^x to about 2 ulp, with subnormal results flushed to zero.
__device__ inline float fast_exp2(float x) {
    float result;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
    return result;
}

// Starts a 16-byte copy from global to shared memory, or a fill with zeros where `present` is false.
__device__ inline void cp_async(void* shared, const void* global, bool present) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(shared)), "l"(global),
                 "r"(present ? 16 : 0)
                 : "memory");
}

__device__ inline void cp_async_commit() {
    asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits for this thread's committed copies, but for the newest kPending groups.
template <int kPending>
__device__ void cp_async_wait() {
    asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

// Four 8x8 matrices of 16-bit values. Each lane names one row of 16 bytes.
__device__ inline void ldmatrix(uint32_t (&fragment)[4], const void* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
                 : "r"(shared_address(row))
                 : "memory");
}

__device__ inline void ldmatrix_trans(uint32_t (&fragment)[4], const void* row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(fragment[0]), "=r"(fragment[1]), "=r"(fragment[2]), "=r"(fragment[3])
                 : "r"(shared_address(row))
                 : "memory");
}

// c (16x8, fp32) += a (16x16) b (16x8), where T is __half or __nv_bfloat16.
template <class T>
__device__ void mma(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
    if constexpr (std::is_same_v<T, __half>) {
        asm volatile(
            "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
            "{%0, %1, %2, %3};"
            : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
    } else {
        asm volatile(
            "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
            "{%0, %1, %2, %3};"
            : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
            : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
    }
}

// The SM that runs this thread at this moment.
__device__ inline unsigned sm_id() {
    unsigned id;
    asm volatile("mov.u32 %0, %%smid;" : "=r"(id));
    return id;
}

// mma takes fp8 from sm_89 and CUDA 12.4 on.
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 890 && (__CUDACC_VER_MAJOR__ > 12 || __CUDACC_VER_MINOR__ >= 4)
#define RANKCHECK_FP8_MMA 1
#else
#define RANKCHECK_FP8_MMA 0
#endif

__device__ inline bool has_fp8_mma() {
    return RANKCHECK_FP8_MMA != 0;
}

#define RANKCHECK_MMA(shape, types)                                                 \
    asm volatile("mma.sync.aligned." shape ".row.col." types                        \
                 " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
                 : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])                   \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))

// c (16x8) += a b, where a row of a and a column of b have 32 bytes. Fp32 stands for TF32. c holds the bits of int32
// for Int8, and else of fp32.
template <DType kInput>
__device__ void mma_bits(uint32_t (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2]) {
    if constexpr (kInput == DType::Fp32) RANKCHECK_MMA("m16n8k8", "f32.tf32.tf32.f32");
    if constexpr (kInput == DType::Bf16) RANKCHECK_MMA("m16n8k16", "f32.bf16.bf16.f32");
    if constexpr (kInput == DType::Fp16) RANKCHECK_MMA("m16n8k16", "f32.f16.f16.f32");
    if constexpr (kInput == DType::Int8) RANKCHECK_MMA("m16n8k32", "s32.s8.s8.s32");
#if RANKCHECK_FP8_MMA
    if constexpr (kInput == DType::Fp8E4M3) RANKCHECK_MMA("m16n8k32", "f32.e4m3.e4m3.f32");
    if constexpr (kInput == DType::Fp8E5M2) RANKCHECK_MMA("m16n8k32", "f32.e5m2.e5m2.f32");
#endif
}

#undef RANKCHECK_MMA
#undef RANKCHECK_FP8_MMA

}  // namespace rankcheck::kernels::cuda
