// The values and codes that one thread of a quantize or sum kernel handles at a time.
#pragma once

#include "kernels/cuda/common.cuh"
#include "kernels/quantize.h"

namespace rankcheck::kernels::cuda {

// A wide pack has 16 bytes of codes, is always full, and moves in 16-byte accesses. A narrow one has the fewest
// bytes that hold whole codes, and its later codes may lie past the end of the group.
template <int kBits, bool kWide>
struct Pack {
    static constexpr int kBytes = kWide ? kVectorBytes : kBits == 6 ? 3 : 1;
    static constexpr int kValues = kBytes * 8 / kBits;

    float values[kValues] = {};
    uint32_t words[(kBytes + 3) / 4] = {};

    __device__ uint32_t code(int i) const { return (words[i * kBits / 32] >> (i * kBits % 32)) & ((1U << kBits) - 1); }
    __device__ void set_code(int i, uint32_t code) { words[i * kBits / 32] |= code << (i * kBits % 32); }

    // In these, `count` is the number of values that the group still has.
    __device__ void load_codes(const std::byte* codes, int64_t count) {
        if constexpr (kWide) {
            const uint4 vector = *as<uint4>(codes);
            memcpy(words, &vector, sizeof vector);
        } else {
            words[0] = 0;
            for (int i = 0; i < kBytes && int64_t{8} * i < count * kBits; ++i) {
                words[0] |= uint32_t{as<uint8_t>(codes)[i]} << i * 8;
            }
        }
    }

    __device__ void store_codes(std::byte* codes, int64_t count) const {
        if constexpr (kWide) {
            *as<uint4>(codes) = uint4{words[0], words[1], words[2], words[3]};
        } else {
            for (int i = 0; i < kBytes && int64_t{8} * i < count * kBits; ++i) {
                as<uint8_t>(codes)[i] = static_cast<uint8_t>(words[0] >> i * 8);
            }
        }
    }

    // Adds elements from `first` on, of which `count` exist.
    __device__ void add_values(DType dtype, const std::byte* array, int64_t first, int64_t count) {
        if (dtype == DType::Fp16) {
            add(as<__half>(array) + first, count);
        } else if (dtype == DType::Bf16) {
            add(as<__nv_bfloat16>(array) + first, count);
        } else {
            add(as<float>(array) + first, count);
        }
    }

    __device__ void store_values(DType dtype, std::byte* array, int64_t first, int64_t count) const {
        if (dtype == DType::Fp16) {
            store(as<__half>(array) + first, count);
        } else if (dtype == DType::Bf16) {
            store(as<__nv_bfloat16>(array) + first, count);
        } else {
            store(as<float>(array) + first, count);
        }
    }

  private:
    template <class T>
    static constexpr int kPerAccess = kWide ? kVectorBytes / static_cast<int>(sizeof(T)) : 1;

    template <class T>
    __device__ void add(const T* source, int64_t count) {
#pragma unroll
        for (int i = 0; i < kValues; i += kPerAccess<T>) {
            T elements[kPerAccess<T>];
            if constexpr (kWide) {
                const uint4 vector = *reinterpret_cast<const uint4*>(source + i);
                memcpy(static_cast<void*>(elements), &vector, sizeof vector);
            } else {
                elements[0] = i < count ? source[i] : from_float<T>(0);
            }
#pragma unroll
            for (int j = 0; j < kPerAccess<T>; ++j) values[i + j] = __fadd_rn(values[i + j], to_float(elements[j]));
        }
    }

    template <class T>
    __device__ void store(T* target, int64_t count) const {
#pragma unroll
        for (int i = 0; i < kValues; i += kPerAccess<T>) {
            T elements[kPerAccess<T>];
#pragma unroll
            for (int j = 0; j < kPerAccess<T>; ++j) elements[j] = from_float<T>(values[i + j]);
            if constexpr (kWide) {
                uint4 vector;
                memcpy(&vector, elements, sizeof vector);
                *reinterpret_cast<uint4*>(target + i) = vector;
            } else if (i < count) {
                target[i] = elements[0];
            }
        }
    }
};

// Whether every group is a whole number of wide packs and starts on 16 bytes in each array. Null is aligned.
inline bool fits_wide_packs(const GroupLayout& layout, std::initializer_list<const void*> arrays) {
    const int values = kVectorBytes * 8 / layout.bits;
    return layout.bits != 6 && layout.group % values == 0 && layout.hidden % values == 0 &&
           std::all_of(arrays.begin(), arrays.end(), [](const void* array) { return is_aligned(array, kVectorBytes); });
}

// Calls body(std::bool_constant<wide>{}).
template <class Code, class Body>
void with_width(bool wide, const Body& body) {
    if constexpr (Code::kBits != 6) {
        if (wide) return body(std::true_type{});
    }
    body(std::false_type{});
}

}  // namespace rankcheck::kernels::cuda
