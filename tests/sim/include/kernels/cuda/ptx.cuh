// The emulated form of kernels/cuda/ptx.cuh, with the CUDA built-ins that a host compiler lacks.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <type_traits>
#include <utility>

#include "kernels/cuda/check.h"
#include "tests/sim/emulator.h"

#undef __launch_bounds__
#define __launch_bounds__(...)

// A host compiler would ignore the keyword and give each thread an array of its own.
#undef __shared__
#pragma GCC poison __shared__

inline void __syncthreads(rankcheck::sim::Site site = rankcheck::sim::Site::here()) {
    rankcheck::sim::sync_block(site);
}
inline void __syncwarp(unsigned mask = ~0U, rankcheck::sim::Site site = rankcheck::sim::Site::here()) {
    rankcheck::sim::sync_warp(mask, site);
}
inline uint32_t __float_as_uint(float x) {
    return std::bit_cast<uint32_t>(x);
}
inline float __uint_as_float(uint32_t x) {
    return std::bit_cast<float>(x);
}
inline float __shfl_xor_sync(unsigned mask, float x, int lane_mask,
                             rankcheck::sim::Site site = rankcheck::sim::Site::here()) {
    return __uint_as_float(rankcheck::sim::shuffle_xor(mask, __float_as_uint(x), lane_mask, site));
}
inline int __shfl_xor_sync(unsigned mask, int x, int lane_mask,
                           rankcheck::sim::Site site = rankcheck::sim::Site::here()) {
    return static_cast<int>(rankcheck::sim::shuffle_xor(mask, static_cast<uint32_t>(x), lane_mask, site));
}
inline int __float2int_rn(float x) {
    return static_cast<int>(std::lrint(x));
}
inline float __fadd_rn(float a, float b) {
    return a + b;
}
inline float __fmul_rn(float a, float b) {
    return a * b;
}
inline int64_t __double_as_longlong(double x) {
    return std::bit_cast<int64_t>(x);
}
inline double __longlong_as_double(int64_t x) {
    return std::bit_cast<double>(x);
}
inline float __fmaf_rn(float a, float b, float c) {
    return rankcheck::sim::fma_on_sm(a, b, c);
}
inline double __fma_rn(double a, double b, double c) {
    return rankcheck::sim::fma_on_sm(a, b, c);
}
// One thread runs at a time.
template <class T>
T atomicAdd(T* target, T value) {
    return std::exchange(*target, *target + value);
}
template <class T>
T atomicMax(T* target, T value) {
    return std::exchange(*target, std::max(*target, value));
}
template <class T>
T atomicOr(T* target, T value) {
    return std::exchange(*target, *target | value);
}

namespace rankcheck::kernels::cuda {

template <class Args>
void launch(const char* name, void (*kernel)(Args), unsigned blocks, unsigned threads, size_t shared_bytes,
            void* stream, const Args& args) {
    check(sim::launch({name, blocks, threads, shared_bytes, [kernel, args] { kernel(args); }},
                      static_cast<cudaStream_t>(stream)),
          name);
}

using sim::cp_async;
using sim::cp_async_commit;
using sim::shared_memory;

inline float fast_exp2(float x) {
    const float result = std::exp2(x);
    return result < FLT_MIN ? 0 : result;
}

template <int kPending>
void cp_async_wait() {
    sim::cp_async_wait(kPending);
}

inline void ldmatrix(uint32_t (&fragment)[4], const void* row, sim::Site site = sim::Site::here()) {
    sim::ldmatrix(fragment, row, false, site);
}

inline void ldmatrix_trans(uint32_t (&fragment)[4], const void* row, sim::Site site = sim::Site::here()) {
    sim::ldmatrix(fragment, row, true, site);
}

template <class T>
void mma(float (&c)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1, sim::Site site = sim::Site::here()) {
    const uint32_t b[2] = {b0, b1};
    uint32_t bits[4];
    std::memcpy(bits, c, sizeof bits);
    sim::mma(bits, a, b, std::is_same_v<T, __nv_bfloat16> ? DType::Bf16 : DType::Fp16, site);
    std::memcpy(c, bits, sizeof bits);
}

template <DType kInput>
void mma_bits(uint32_t (&c)[4], const uint32_t (&a)[4], const uint32_t (&b)[2], sim::Site site = sim::Site::here()) {
    sim::mma(c, a, b, kInput, site);
}

inline unsigned sm_id() {
    return sim::current_sm();
}

inline bool has_fp8_mma() {
    return true;
}

}  // namespace rankcheck::kernels::cuda
