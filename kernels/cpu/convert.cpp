#include "kernels/cpu/convert.h"

#include <hwy/cache_control.h>

#include "kernels/known_types.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/convert.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which reads this file again for each target.
#include "kernels/cpu/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rankcheck::kernels::cpu::HWY_NAMESPACE {
namespace {

template <class Word, class Step>
HWY_INLINE void widen_each_row(const std::byte* source, const RowShape shape, float* target, const Step& step) {
    // The processor's own prefetching does not follow rows that lie pages apart.
    constexpr int64_t kRowsAhead = 8;
    constexpr int64_t kLine = 64 / sizeof(Word);
    const auto* words = reinterpret_cast<const Word*>(source);
    for (int64_t row = 0; row < shape.rows; ++row) {
        for (int64_t i = 0; row + kRowsAhead < shape.rows && i < shape.length; i += kLine) {
            hwy::Prefetch(words + (row + kRowsAhead) * shape.source_stride + i);
        }
        each_vector(words + row * shape.source_stride, target + row * shape.target_stride, shape.length, step);
    }
}

void widen_rows(DType type, const std::byte* source, const RowShape& shape, float* target) {
    if (type == DType::Fp32) {
        widen_each_row<float>(source, shape, target,
                              [](const float* in, float* out) HWY_ATTR { store_floats(load_floats(in), out); });
    } else if (type == DType::Bf16) {
        widen_each_row<uint16_t>(source, shape, target, [](const uint16_t* in, float* out) HWY_ATTR {
            store_floats(hn::BitCast(kFloats, hn::ShiftLeft<16>(load_words(in))), out);
        });
    } else if (type == DType::Fp16) {
        widen_each_row<uint16_t>(source, shape, target, [](const uint16_t* in, float* out) HWY_ATTR {
            store_floats(Half::decode(load_words(in)), out);
        });
    } else {
        refuse_type("takes elements of", type);
    }
}

void widen_cached_rows(DType type, const std::byte* source, const RowShape& shape, float* target) {
    if (type == DType::Fp8E4M3) {
        widen_each_row<uint8_t>(source, shape, target, [](const uint8_t* in, float* out) HWY_ATTR {
            store_floats(E4M3::decode(load_words(in)), out);
        });
    } else if (type == DType::Fp8E5M2) {
        widen_each_row<uint8_t>(source, shape, target, [](const uint8_t* in, float* out) HWY_ATTR {
            store_floats(E5M2::decode(load_words(in)), out);
        });
    } else {
        widen_rows(type, source, shape, target);
    }
}

HWY_INLINE Ints to_bf16(Floats value) {
    const Ints bits = hn::BitCast(kInts, with_full_nan(value));
    const Ints carry = hn::Add(ints(0x7FFF), hn::And(hn::ShiftRight<16>(bits), ints(1)));
    const Ints rounded = hn::Add(bits, hn::IfThenZeroElse(hn::RebindMask(kInts, hn::IsNaN(value)), carry));
    return hn::And(hn::ShiftRight<16>(rounded), ints(0xFFFF));
}

void narrow_values(DType type, const float* source, int64_t count, std::byte* target) {
    if (type == DType::Fp32) {
        each_vector(source, reinterpret_cast<float*>(target), count,
                    [](const float* in, float* out) HWY_ATTR { store_floats(with_full_nan(load_floats(in)), out); });
    } else if (type == DType::Bf16) {
        each_vector(source, reinterpret_cast<uint16_t*>(target), count,
                    [](const float* in, uint16_t* out) HWY_ATTR { store_words(to_bf16(load_floats(in)), out); });
    } else if (type == DType::Fp16) {
        each_vector(source, reinterpret_cast<uint16_t*>(target), count,
                    [](const float* in, uint16_t* out) HWY_ATTR { store_words(Half::encode(load_floats(in)), out); });
    } else {
        refuse_type("takes elements of", type);
    }
}

}  // namespace
}  // namespace rankcheck::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankcheck::kernels::cpu {

HWY_EXPORT(widen_rows);
HWY_EXPORT(widen_cached_rows);
HWY_EXPORT(narrow_values);

void widen(DType type, const std::byte* source, const RowShape& shape, float* target) {
    HWY_DYNAMIC_DISPATCH(widen_rows)(type, source, shape, target);
}

void widen_cached(DType type, const std::byte* source, const RowShape& shape, float* target) {
    HWY_DYNAMIC_DISPATCH(widen_cached_rows)(type, source, shape, target);
}

void narrow(DType type, const float* source, int64_t count, std::byte* target) {
    HWY_DYNAMIC_DISPATCH(narrow_values)(type, source, count, target);
}

}  // namespace rankcheck::kernels::cpu
#endif
