// The matrix product of the blocked attention golden, for one vector target.
#if defined(RANKCHECK_PANEL_PRODUCT_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef RANKCHECK_PANEL_PRODUCT_INL
#undef RANKCHECK_PANEL_PRODUCT_INL
#else
#define RANKCHECK_PANEL_PRODUCT_INL
#endif

#include <hwy/highway.h>

#include "golden/attention_block.h"

HWY_BEFORE_NAMESPACE();
namespace rankcheck::golden::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// kRowGroup rows of a matrix.
template <class T>
struct Rows {
    T* first;
    int64_t pitch;
};

// A part of the product that stays in registers: kRowGroup rows by kWidth columns.
template <class T>
class ProductTile {
    using Tag = hn::CappedTag<T, 64 / sizeof(T)>;
    using Vector = hn::Vec<Tag>;
    static constexpr int64_t kLanes = hn::MaxLanes(Tag());
    static constexpr int64_t kAcross = kLanes == 8 && sizeof(T) == 8 ? 4 : 2;  // AVX-512 has twice the registers

  public:
    static constexpr int64_t kWidth = kAcross * kLanes;

    HWY_INLINE ProductTile() {
#pragma GCC unroll 24
        for (Vector& sum : sums_) sum = hn::Zero(Tag());
    }

    HWY_INLINE explicit ProductTile(Rows<T> start) {
#pragma GCC unroll 24
        for (int64_t i = 0; i < kRowGroup * kAcross; ++i) sums_[i] = hn::LoadU(Tag(), at(start, i));
    }

    // Adds a[kRowGroup][steps] b[steps][kWidth]. The rows of b are kPanel apart.
    HWY_INLINE void add_product(Rows<const T> a, const T* b, Range steps) {
#pragma GCC unroll 2
        for (int64_t k = steps.begin; k < steps.end; ++k) {
            Vector from_b[kAcross];
#pragma GCC unroll 4
            for (int64_t x = 0; x < kAcross; ++x) from_b[x] = hn::Load(Tag(), b + k * kPanel + x * kLanes);
#pragma GCC unroll 6
            for (int64_t row = 0; row < kRowGroup; ++row) {
                const Vector from_a = hn::Set(Tag(), a.first[row * a.pitch + k]);
#pragma GCC unroll 4
                for (int64_t x = 0; x < kAcross; ++x) {
                    sums_[row * kAcross + x] = hn::MulAdd(from_a, from_b[x], sums_[row * kAcross + x]);
                }
            }
        }
    }

    HWY_INLINE void store(Rows<T> to) const {
#pragma GCC unroll 24
        for (int64_t i = 0; i < kRowGroup * kAcross; ++i) hn::StoreU(sums_[i], Tag(), at(to, i));
    }

    HWY_INLINE void add_to(Rows<T> to) const {
#pragma GCC unroll 24
        for (int64_t i = 0; i < kRowGroup * kAcross; ++i) {
            hn::StoreU(hn::LoadU(Tag(), at(to, i)) + sums_[i], Tag(), at(to, i));
        }
    }

    // Lowers the least values and raises the largest so that they include the sums as they stand.
    HWY_INLINE void extend(T* least, T* most) const {
#pragma GCC unroll 24
        for (int64_t i = 0; i < kRowGroup * kAcross; ++i) {
            hn::StoreU(hn::Min(sums_[i], hn::LoadU(Tag(), at({least, kPanel}, i))), Tag(), at({least, kPanel}, i));
            hn::StoreU(hn::Max(sums_[i], hn::LoadU(Tag(), at({most, kPanel}, i))), Tag(), at({most, kPanel}, i));
        }
    }

  private:
    static HWY_INLINE T* at(Rows<T> rows, int64_t i) {
        return rows.first + i / kAcross * rows.pitch + i % kAcross * kLanes;
    }

    Vector sums_[kRowGroup * kAcross];
};

}  // namespace rankcheck::golden::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
