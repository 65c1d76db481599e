// The wire formats on the GPU: a code from a quotient, and a value from a code.
#pragma once

#include <cuda_fp8.h>

#include "kernels/cuda/common.cuh"
#include "kernels/scaling.h"

namespace rankcheck::kernels::cuda {

// Every encode() takes a quotient within the format's range and rounds it to nearest even.
template <int kWidth>
struct IntegerCode {
    static constexpr int kBits = kWidth;

    __device__ static uint32_t encode(float x) {
        return static_cast<uint32_t>(__float2int_rn(x)) & ((1U << kBits) - 1);
    }
    __device__ static float decode(uint32_t code) {
        return static_cast<float>(static_cast<int32_t>(code << (32 - kBits)) >> (32 - kBits));
    }
};

template <__nv_fp8_interpretation_t kKind>
struct Fp8Code {
    static constexpr int kBits = 8;

    __device__ static uint32_t encode(float x) { return __nv_cvt_float_to_fp8(x, __NV_SATFINITE, kKind); }
    __device__ static float decode(uint32_t code) {
        return __half2float(__nv_cvt_fp8_to_halfraw(static_cast<__nv_fp8_storage_t>(code), kKind));
    }
};

// fp6 is finite throughout. In fnuz, the code of -0 is NaN.
template <int kWidth, int kMantissa, int kBias>
struct SmallFloatCode {
    using Format = SmallFloat<kWidth, kMantissa, kBias>;
    static constexpr int kBits = kWidth;
    static constexpr bool kFnuz = kBits == 8;

    __device__ static uint32_t encode(float x) {
        const uint32_t code = Format::encode(x);
        return kFnuz && code == Format::kSign ? 0 : code;
    }
    __device__ static float decode(uint32_t code) {
        return kFnuz && code == Format::kSign ? NAN : Format::decode(code);
    }
};

// Magnitudes 0, 0.5, 1, 1.5, 2, 3, 4, 6. Written out because cuda_fp4.h needs CUDA 12.8.
struct Fp4Code {
    static constexpr int kBits = 4;

    __device__ static uint32_t encode(float x) {
        const float a = fabsf(x);
        // A tie goes up where the code above it is even.
        const uint32_t magnitude = a > 5        ? 7
                                   : a >= 3.5F  ? 6
                                   : a > 2.5F   ? 5
                                   : a >= 1.75F ? 4
                                                : static_cast<uint32_t>(__float2int_rn(2 * a));
        return magnitude | (__float_as_uint(x) >> 31 << 3);
    }
    __device__ static float decode(uint32_t code) {
        const auto index = static_cast<float>(code & 7);
        const float magnitude = index < 4 ? index / 2 : index < 6 ? index - 2 : 2 * index - 8;
        return (code & 8) != 0 ? -magnitude : magnitude;
    }
};

// Decoded only: nothing here quantizes to it.
struct HiFloat8Code {
    static constexpr int kBits = 8;

    __device__ static float decode(uint32_t code) {
        const uint32_t sign = (code & 0x80) << 24;
        const uint32_t rest = code & 0x7F;
        if (rest == 0) return sign != 0 ? NAN : 0;
        if (rest == 0x6F) return __uint_as_float(sign | 0x7F800000);
        if (rest < 8) return __uint_as_float(sign | (rest - 23 + 127) << 23);
        const uint32_t mantissa_bits = rest >= 0x60 ? 1 : rest >= 0x40 ? 2 : 3;
        const uint32_t least = rest >= 0x60 ? 8 : rest >= 0x40 ? 4 : rest >= 0x20 ? 2 : rest >= 0x10 ? 1 : 0;
        const uint32_t field = rest >> mantissa_bits;
        const uint32_t size = least == 0 ? 0 : least + field % least;
        const uint32_t exponent = (field & least) != 0 ? 127 - size : 127 + size;
        return __uint_as_float(sign | exponent << 23 | (rest & ((1U << mantissa_bits) - 1)) << (23 - mantissa_bits));
    }
};

// Calls body(Code{}) for a format that can be quantized to.
template <class Body>
void with_code(DType format, const Body& body) {
    switch (format) {
        case DType::Int8: body(IntegerCode<8>{}); break;
        case DType::Int4: body(IntegerCode<4>{}); break;
        case DType::Fp8E4M3: body(Fp8Code<__NV_E4M3>{}); break;
        case DType::Fp8E5M2: body(Fp8Code<__NV_E5M2>{}); break;
        case DType::Fp8E4M3Fnuz: body(SmallFloatCode<8, 3, 8>{}); break;
        case DType::Fp8E5M2Fnuz: body(SmallFloatCode<8, 2, 16>{}); break;
        case DType::Fp6E2M3: body(SmallFloatCode<6, 3, 1>{}); break;
        case DType::Fp6E3M2: body(SmallFloatCode<6, 2, 3>{}); break;
        case DType::Fp4E2M1: body(Fp4Code{}); break;
        default: refuse_type("handles codes of", format);
    }
}

}  // namespace rankcheck::kernels::cuda
