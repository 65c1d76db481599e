// CrowdCounter's table, in vector code.
#include "golden/crowding.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "golden/crowding_vectors.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace rankcheck::golden::HWY_NAMESPACE::crowds {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::CappedTag<float, 16> kFloats;
constexpr hn::RebindToSigned<hn::CappedTag<float, 16>> kInts;
constexpr size_t kLanes = hn::MaxLanes(kFloats);

struct BinRange {
    int32_t lowest;
    int32_t highest;
    int64_t visible;  // keys
};

// A hidden key gets the bin -1.
BinRange find_bins(const Binning& binning, std::span<const float> weights, double sum, int32_t* bins) {
    const auto inverse = hn::Set(kFloats, static_cast<float>(1 / sum));
    const auto least_normal = hn::Set(kFloats, static_cast<float>(binning.smallest_normal));
    const auto binade = hn::Set(kInts, 1 << binning.mantissa_bits);
    const auto most = hn::Set(kInts, INT32_MAX);
    const int shift = 23 - binning.mantissa_bits;
    auto lowest = most;
    auto highest = hn::Zero(kInts);
    auto hidden_keys = hn::Zero(kInts);
    for (size_t j = 0; j < weights.size(); j += kLanes) {
        const auto weight = hn::LoadU(kFloats, &weights[j]);
        const auto p = hn::Abs(weight) * inverse;
        const auto subnormal = p < least_normal;
        const auto bin =
            hn::ShiftRightSame(hn::BitCast(kInts, p + hn::IfThenElseZero(subnormal, least_normal)), shift) -
            hn::IfThenElseZero(hn::RebindMask(kInts, subnormal), binade);
        const auto hidden = hn::BroadcastSignBit(hn::BitCast(kInts, weight));
        hn::StoreU(hn::Or(bin, hidden), kInts, bins + j);
        lowest = hn::Min(lowest, hn::Or(bin, hn::And(hidden, most)));
        highest = hn::Max(highest, hn::Or(bin, hidden));
        hidden_keys -= hidden;
    }
    return {hn::GetLane(hn::MinOfLanes(kInts, lowest)), hn::GetLane(hn::MaxOfLanes(kInts, highest)),
            std::ssize(weights) - hn::GetLane(hn::SumOfLanes(kInts, hidden_keys))};
}

// Their number is a multiple of 4.
void add_up(std::span<int32_t> counts) {
#if HWY_TARGET == HWY_SCALAR
    for (size_t i = 1; i < counts.size(); ++i) counts[i] += counts[i - 1];
#else
    const hn::FixedTag<int32_t, 4> d;
    auto before = hn::Zero(d);
    for (size_t i = 0; i < counts.size(); i += 4) {
        auto sums = hn::LoadU(d, &counts[i]);
        sums += hn::ShiftLeftLanes<1>(d, sums);
        sums += hn::ShiftLeftLanes<2>(d, sums);
        hn::StoreU(sums + before, d, &counts[i]);
        before += hn::Broadcast<3>(sums);
    }
#endif
}

void find_multiplicities(const int32_t* up_to, std::span<float> by_bin) {
    for (size_t i = 0; i < by_bin.size(); i += kLanes) {
        const int32_t* at = up_to + i;
        const auto keys = hn::LoadU(kInts, at) - hn::LoadU(kInts, at - 1);
        const auto near = hn::LoadU(kInts, at + kNeighbours) - hn::LoadU(kInts, at - kNeighbours - 1);
        const auto count = hn::ConvertTo(kFloats, keys);
        const auto density = hn::ConvertTo(kFloats, near - keys) * hn::Set(kFloats, 0.5F / kNeighbours);
        const auto crowded = count > hn::Set(kFloats, 8) + density + density;
        hn::StoreU(hn::IfThenElse(crowded, hn::Set(kFloats, kCrowded), hn::Max(hn::Set(kFloats, 1), count - density)),
                   kFloats, &by_bin[i]);
    }
}

// Where the bins far outnumber the keys, most keys are alone in theirs. `counts` is left all zero again.
void look_around_each_key(std::span<const int32_t> places, int32_t* counts, std::span<float> multiplicity) {
    counts[0] = 0;
    for (size_t j = 0; j < places.size(); ++j) {
        const int32_t* own = counts + places[j];
        multiplicity[j] = *own == 0 ? CrowdCounter::kHidden : 1;
        if (*own <= 1) continue;
        auto near = hn::Zero(kInts);
        for (size_t i = 0; i < 2 * kNeighbours; i += kLanes) near += hn::LoadU(kInts, own - kNeighbours + i);
        multiplicity[j] = multiplicity_of(*own, hn::GetLane(hn::SumOfLanes(kInts, near)) + own[kNeighbours]);
    }
    for (const int32_t place : places) counts[place] = 0;
}

int64_t count(const Binning& binning, std::span<const float> weights, double sum, CrowdTable& table,
              std::span<float> multiplicity) {
    constexpr size_t kMostBinsPerKey = 6;
    constexpr int32_t kFirst = kNeighbours + 4;  // the lowest bin's place; the hidden keys have place 0
    table.places.resize(weights.size());
    int32_t* places = table.places.data();
    const auto [lowest, highest, visible] = find_bins(binning, weights, sum, places);
    const auto offset = hn::Set(kInts, kFirst - lowest);
    for (size_t j = 0; j < weights.size(); j += kLanes) {
        const auto bin = hn::LoadU(kInts, places + j);
        hn::StoreU(hn::AndNot(hn::BroadcastSignBit(bin), bin + offset), kInts, places + j);
    }
    const size_t length = (highest - lowest) / 16 * 16 + 16;
    if (table.by_bin.size() < kFirst + length) {
        table.by_bin.resize(kFirst + length, CrowdCounter::kHidden);
        table.counts.resize(kFirst + length + kNeighbours);
    }
    int32_t* counts = table.counts.data();
#pragma GCC unroll 8
    for (size_t j = 0; j < weights.size(); ++j) ++counts[places[j]];
    if (length > kMostBinsPerKey * weights.size()) {
        look_around_each_key(table.places, counts, multiplicity);
        return visible;
    }
    add_up({counts, kFirst + length + kNeighbours});
    find_multiplicities(counts + kFirst, std::span(table.by_bin).subspan(kFirst, length));
    std::fill_n(counts, kFirst + length + kNeighbours, 0);
    const float* by_bin = table.by_bin.data();
#pragma GCC unroll 8
    for (size_t j = 0; j < weights.size(); ++j) multiplicity[j] = by_bin[places[j]];
    return visible;
}

}  // namespace rankcheck::golden::HWY_NAMESPACE::crowds

namespace rankcheck::golden::HWY_NAMESPACE {
int64_t count_by_table(const Binning& binning, std::span<const float> weights, double sum, CrowdTable& table,
                       std::span<float> multiplicity) {
    return crowds::count(binning, weights, sum, table, multiplicity);
}
}  // namespace rankcheck::golden::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankcheck::golden {

HWY_EXPORT(count_by_table);

int64_t CrowdCounter::count_in_table(const Binning& binning, std::span<const float> weights, double sum,
                                     std::span<float> multiplicity) {
    return HWY_DYNAMIC_DISPATCH(count_by_table)(binning, weights, sum, table_, multiplicity);
}

}  // namespace rankcheck::golden
#endif
