#include "golden/block_products.h"

#include "core/parallel.h"
#include "golden/likeness.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "golden/block_products.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "golden/doubles-inl.h"
#include "golden/panel_product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rankcheck::golden::HWY_NAMESPACE {

constexpr int64_t kPanelsInTile = kKeyTile / kPanel;
constexpr int64_t kPanelSquare = kPanel * kPanel;

void dot_products_of(const BlockMatrix<double>& lines, const PackedRows& x, Panels panels,
                     BlockMatrix<double>& products) {
    HWY_ALIGN double panel[kDeepestHead * kPanel];
    for (int64_t index = 0; index < std::ssize(panels); ++index) {
        doubles::widen(&x.by_rows[panels[index] * x.dim], x.dim * kPanel, panel);
        for (int64_t line = 0; line < lines.lines(); line += kRowGroup) {
            for (int64_t column = 0; column < kPanel; column += ProductTile<double>::kWidth) {
                ProductTile<double> tile;
                tile.add_product({lines[line].data(), lines.pitch()}, panel + column, {0, x.dim});
                tile.store({&products[line][index * kPanel + column], products.pitch()});
            }
        }
    }
}

// convert(from, to) makes a square of x ready, and after_panel(tile, place) sees the sums after each panel.
template <class T, class Convert, class AfterPanel>
HWY_INLINE void add_weighted_rows(const BlockMatrix<T>& weights, const PackedRows& x, Panels panels, BlockSums<T>& sums,
                                  const Convert& convert, const AfterPanel& after_panel) {
    HWY_ALIGN T rows[kPanelsInTile * kPanelSquare];
    sums.lines = weights.lines();
    sums.values.assign(sums.lines * x.channels, 0);
    for (int64_t first = 0; first < std::ssize(panels); first += kPanelsInTile) {
        const int64_t count = std::min(kPanelsInTile, std::ssize(panels) - first);
        for (int64_t channel = 0; channel < x.channels; channel += kPanel) {
            for (int64_t i = 0; i < count; ++i) {
                convert(&x.by_channels[channel * x.rows + panels[first + i] * kPanel], rows + i * kPanelSquare);
            }
            for (int64_t line = 0; line < sums.lines; line += kRowGroup) {
                for (int64_t c = 0; c < kPanel; c += ProductTile<T>::kWidth) {
                    const int64_t at = sums.place(line, channel + c);
                    ProductTile<T> tile({&sums.values[at], kPanel});
                    for (int64_t i = 0; i < count; ++i) {
                        tile.add_product({&weights[line][first * kPanel], weights.pitch()}, rows + c,
                                         {i * kPanel, (i + 1) * kPanel});
                        after_panel(tile, at);
                    }
                    tile.store({&sums.values[at], kPanel});
                }
            }
        }
    }
}

void exact_sums_of(const BlockMatrix<double>& weights, const PackedRows& x, Panels panels, ExactSums& sums) {
    sums.least.assign(weights.lines() * x.channels, 0);
    sums.most = sums.least;
    add_weighted_rows(
        weights, x, panels, sums,
        [](const float* from, double* to) HWY_ATTR { doubles::widen(from, kPanelSquare, to); },
        [&](const ProductTile<double>& tile, int64_t at) HWY_ATTR { tile.extend(&sums.least[at], &sums.most[at]); });
}

void error_sums_of(const BlockMatrix<float>& weights, const PackedRows& x, Form form, Panels panels,
                   BlockSums<float>& sums) {
    const auto convert = [form, inverse = static_cast<float>(1 / x.unit)](const float* from, float* to) HWY_ATTR {
        const hn::CappedTag<float, 16> d;
        for (size_t i = 0; i < kPanelSquare; i += hn::Lanes(d)) {
            const auto given = hn::LoadU(d, from + i);
            const auto value = given * hn::Set(d, inverse);
            const auto magnitude =
                hn::IfThenZeroElse(given == hn::Zero(d), hn::Max(hn::Abs(value), hn::Set(d, kLeastMagnitude)));
            hn::Store(form == Form::Values       ? value
                      : form == Form::Magnitudes ? magnitude
                                                 : magnitude * magnitude,
                      d, to + i);
        }
    };
    add_weighted_rows(weights, x, panels, sums, convert, [](const ProductTile<float>&, int64_t) {});
}

void exponentials_of(std::span<double> scores, double top) {
    const doubles::Doubles d;
#pragma GCC unroll 4
    for (size_t j = 0; j < scores.size(); j += doubles::kLanes) {
        hn::StoreU(doubles::exp_of(hn::LoadU(d, &scores[j]) - hn::Set(d, top)), d, &scores[j]);
    }
}

}  // namespace rankcheck::golden::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankcheck::golden {

HWY_EXPORT(dot_products_of);
HWY_EXPORT(exact_sums_of);
HWY_EXPORT(error_sums_of);
HWY_EXPORT(exponentials_of);

PackedRows::PackedRows(std::span<const float> values, int64_t row_length)
    : dim(row_length),
      rows(ceil_div(std::ssize(values) / dim, kPanel) * kPanel),
      channels(ceil_div(dim, kPanel) * kPanel),
      by_rows(rows * dim),
      by_channels(rows * channels),
      norms(rows),
      likeness(std::max(likeness_of(values, dim), likeness_of_neighbours(values, dim))) {
    parallel_for(rows / kPanel, [&](int64_t panel) {
        for (int64_t row = panel * kPanel; row < std::min((panel + 1) * kPanel, std::ssize(values) / dim); ++row) {
            const float* own = &values[row * dim];
            norms[row] = std::sqrt(dot(own, own, dim));
            for (int64_t d = 0; d < dim; ++d) by_rows[(panel * dim + d) * kPanel + row % kPanel] = own[d];
            for (int64_t d = 0; d < dim; d += kPanel) {
                std::copy_n(own + d, std::min(kPanel, dim - d), &by_channels[d * rows + row * kPanel]);
            }
        }
    });
    // Its inverse is a normal fp32 value.
    unit = std::clamp(std::ranges::max(norms), 0x1p-126, 0x1p126);
}

void dot_products(const BlockMatrix<double>& lines, const PackedRows& x, Panels panels, BlockMatrix<double>& products) {
    products.shape(lines.lines(), std::ssize(panels) * kPanel);
    HWY_DYNAMIC_DISPATCH(dot_products_of)(lines, x, panels, products);
}

void weighted_sums(const BlockMatrix<double>& weights, const PackedRows& x, Panels panels, ExactSums& sums) {
    HWY_DYNAMIC_DISPATCH(exact_sums_of)(weights, x, panels, sums);
}

void weighted_sums(const BlockMatrix<float>& weights, const PackedRows& x, Form form, Panels panels,
                   BlockSums<float>& sums) {
    HWY_DYNAMIC_DISPATCH(error_sums_of)(weights, x, form, panels, sums);
}

void exponentiate(std::span<double> scores, double top) {
    HWY_DYNAMIC_DISPATCH(exponentials_of)(scores, top);
}

}  // namespace rankcheck::golden
#endif
