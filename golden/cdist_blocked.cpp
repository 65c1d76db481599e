#include "golden/cdist_blocked.h"

#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/parallel.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "golden/cdist_blocked.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which reads this file again for each target.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rankcheck::golden::distances::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<double> kTag;
using Vector = hn::Vec<hn::ScalableTag<double>>;
using Panels = hwy::AlignedFreeUniquePtr<double[]>;

// The registers hold the distances of kTall rows of x1 to kWide rows of x2.
constexpr int64_t kLanes = hn::MaxLanes(kTag);
constexpr int64_t kVectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;
constexpr int64_t kTall = 4;
constexpr int64_t kWide = kVectors * kLanes;
constexpr int64_t kTileRows = 32;
constexpr int64_t kTileColumns = 256;

enum class Norm { Count, Sum, Euclid, Largest };

// [panel, dim, width], where a panel is `width` points. The last is filled up with zeros.
Panels in_panels(std::span<const float> points, int64_t dim, int64_t width) {
    const int64_t rows = std::ssize(points) / dim;
    Panels result = hwy::AllocateAligned<double>(std::max<int64_t>(1, ceil_div(rows, width) * width * dim));
    if (!result) throw std::bad_alloc();
    parallel_for(ceil_div(rows, width), [&](int64_t panel) {
        for (int64_t i = 0, row = panel * width; i < width; ++i, ++row) {
            for (int64_t d = 0; d < dim; ++d) {
                result[(panel * dim + d) * width + i] = row < rows ? points[row * dim + d] : 0;
            }
        }
    });
    return result;
}

template <Norm kNorm>
HWY_INLINE Vector with_gap(Vector sum, Vector gap) {
    switch (kNorm) {
        case Norm::Count: return hn::Add(sum, hn::IfThenZeroElse(hn::Eq(gap, hn::Zero(kTag)), hn::Set(kTag, 1.0)));
        case Norm::Sum: return hn::Add(sum, hn::Abs(gap));
        case Norm::Euclid: return hn::Add(sum, hn::Mul(gap, gap));  // not fused: some targets cannot
        default: return hn::Max(sum, hn::Abs(gap));
    }
}

template <Norm kNorm>
void between_panels(const double* a, const double* b, int64_t dim, double* out) {
    Vector sums[kTall * kVectors];
#pragma GCC unroll 16
    for (Vector& sum : sums) sum = hn::Zero(kTag);
    for (int64_t d = 0; d < dim; ++d, a += kTall, b += kWide) {
#pragma GCC unroll 16
        for (int64_t i = 0; i < kTall * kVectors; ++i) {
            const Vector gap = hn::Sub(hn::Set(kTag, a[i / kVectors]), hn::LoadU(kTag, b + i % kVectors * kLanes));
            sums[i] = with_gap<kNorm>(sums[i], gap);
        }
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < kTall * kVectors; ++i) {
        hn::StoreU(kNorm == Norm::Euclid ? hn::Sqrt(sums[i]) : sums[i], kTag,
                   out + i / kVectors * kTileColumns + i % kVectors * kLanes);
    }
}

void in_tiles(const CdistProblem& problem, const Sink& sink) {
    const int64_t dim = problem.dim;
    const int64_t m = std::ssize(problem.x1) / dim;
    const int64_t n = std::ssize(problem.x2) / dim;
    const Panels a = in_panels(problem.x1, dim, kTall);
    const Panels b = in_panels(problem.x2, dim, kWide);
    const auto between = problem.p == 0   ? between_panels<Norm::Count>
                         : problem.p == 1 ? between_panels<Norm::Sum>
                         : problem.p == 2 ? between_panels<Norm::Euclid>
                                          : between_panels<Norm::Largest>;
    const int64_t across = ceil_div(n, kTileColumns);
    parallel_for(ceil_div(m, kTileRows) * across, [&](int64_t item) {
        const int64_t row = item / across * kTileRows;
        const int64_t column = item % across * kTileColumns;
        const int64_t rows = std::min(kTileRows, m - row);
        const int64_t columns = std::min(kTileColumns, n - column);
        std::array<double, kTileRows * kTileColumns> tile;
        for (int64_t j = 0; j < columns; j += kWide) {
            for (int64_t i = 0; i < rows; i += kTall) {
                between(&a[(row + i) * dim], &b[(column + j) * dim], dim, &tile[i * kTileColumns + j]);
            }
        }
        for (int64_t i = 0; i < rows; ++i) {
            sink((row + i) * n + column, std::span(tile).subspan(i * kTileColumns, columns));
        }
    });
}

}  // namespace
}  // namespace rankcheck::golden::distances::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankcheck::golden::distances {

HWY_EXPORT(in_tiles);

void blocked(const CdistProblem& problem, const Sink& sink) {
    HWY_DYNAMIC_DISPATCH(in_tiles)(problem, sink);
}

}  // namespace rankcheck::golden::distances
#endif
