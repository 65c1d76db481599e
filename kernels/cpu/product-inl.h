// The matrix product of the attention kernels. Read once for each vector target.
#if defined(RANKCHECK_KERNELS_CPU_PRODUCT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef RANKCHECK_KERNELS_CPU_PRODUCT_INL_H
#undef RANKCHECK_KERNELS_CPU_PRODUCT_INL_H
#else
#define RANKCHECK_KERNELS_CPU_PRODUCT_INL_H
#endif

#include "core/tensor.h"
#include "kernels/cpu/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rankcheck::kernels::cpu::HWY_NAMESPACE {

constexpr int kWideVectors = HWY_TARGET == HWY_AVX3 ? 4 : 3;  // what the registers hold

inline int64_t round_up(int64_t count, int64_t step) {
    return ceil_div(count, step) * step;
}

// One factor of a product: element (i, k) is data[i * outer + k * inner].
struct Factor {
    const float* data;
    int64_t outer;
    int64_t inner;
};

// kFold consecutive values, again and again across a vector.
template <int kFold>
HWY_INLINE Floats repeated(const float* values) {
    if constexpr (kFold == 1 || kFold > kLanes) {
        return floats(*values);
    } else if constexpr (kFold == 2) {
        double pair = 0;
        std::memcpy(&pair, values, sizeof pair);
        return hn::BitCast(kFloats, hn::Set(hn::ScalableTag<double>(), pair));
    } else {
        return hn::LoadDup128(kFloats, values);
    }
}

// c[i] = c[i] * keep + the sum over k of a(i, k) * b[k], where c[i], b[k] and keep are kVectors vectors wide.
// Without `keep`, c is overwritten. `count` is rounded up to a multiple of kTall.
template <int kTall, int kVectors, int kFold>
HWY_NOINLINE void multiply(Factor a, const float* b, int64_t depth, const float* keep, float* c, int64_t count) {
    constexpr int64_t kWidth = kVectors * kLanes;
    constexpr int64_t kSums = int64_t{kTall} * kVectors;
    for (int64_t first = 0; first < count; first += kTall, a.data += kTall * a.outer, c += kTall * kWidth) {
        Floats sums[kSums];
#pragma GCC unroll 16
        for (Floats& sum : sums) sum = floats(0);
        for (int64_t k = 0; k < depth; ++k) {
#pragma GCC unroll 16
            for (int64_t i = 0; i < kSums; ++i) {
                sums[i] = hn::MulAdd(repeated<kFold>(a.data + i / kVectors * a.outer + k * a.inner),
                                     load_floats(b + k * kWidth + i % kVectors * kLanes), sums[i]);
            }
        }
#pragma GCC unroll 16
        for (int64_t i = 0; i < kSums; ++i) {
            float* at = c + i * kLanes;
            if (keep != nullptr) {
                sums[i] = hn::MulAdd(load_floats(at), load_floats(keep + i % kVectors * kLanes), sums[i]);
            }
            store_floats(sums[i], at);
        }
    }
}

}  // namespace rankcheck::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
