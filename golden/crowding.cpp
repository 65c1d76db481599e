#include "golden/crowding.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <utility>

namespace rankcheck::golden {

float multiplicity_of(int keys, int near) {
    const auto count = static_cast<float>(keys);
    const float density = static_cast<float>(near - keys) / (2 * kNeighbours);
    return count > 8 + 2 * density ? kCrowded : std::max(1.0F, count - density);
}

Binning::Binning(DType stored)
    : mantissa_bits(info(stored).mantissa_bits + 2), smallest_normal(std::ldexp(1.0, 1 - info(stored).bias)) {}

uint64_t Binning::operator()(double p) const {
    if (p >= smallest_normal) return std::bit_cast<uint64_t>(p) >> (52 - mantissa_bits);
    return (std::bit_cast<uint64_t>(p + smallest_normal) >> (52 - mantissa_bits)) - (uint64_t{1} << mantissa_bits);
}

namespace {

std::vector<float> multiplicities_in(std::span<const double> values, const std::function<uint64_t(double)>& bin_of) {
    std::vector<std::pair<uint64_t, size_t>> sorted(values.size());
    for (size_t j = 0; j < sorted.size(); ++j) sorted[j] = {bin_of(values[j]), j};
    std::sort(sorted.begin(), sorted.end(), [](const auto& a, const auto& b) { return a.first < b.first; });

    std::vector<float> result(sorted.size());
    size_t near_begin = 0;
    size_t near_end = 0;
    for (size_t begin = 0, end = 0; begin < sorted.size(); begin = end) {
        const uint64_t bin = sorted[begin].first;
        while (end < sorted.size() && sorted[end].first == bin) ++end;
        while (sorted[near_begin].first + kNeighbours < bin) ++near_begin;
        while (near_end < sorted.size() && sorted[near_end].first <= bin + kNeighbours) ++near_end;
        const float multiplicity =
            multiplicity_of(static_cast<int>(end - begin), static_cast<int>(near_end - near_begin));
        for (size_t i = begin; i < end; ++i) result[sorted[i].second] = multiplicity;
    }
    return result;
}

// Scores that are this near give weights in the same quarter of a step.
double width_of_score_bin(DType stored) {
    return unit_roundoff(stored) / 2;
}

}  // namespace

std::vector<float> multiplicities(std::span<const double> probabilities, DType stored) {
    return multiplicities_in(probabilities, Binning(stored));
}

std::vector<bool> crowded_before_bias(std::span<const double> scores, DType stored) {
    const double top = std::ranges::max(scores);
    const std::vector<float> found = multiplicities_in(scores, [top, width = width_of_score_bin(stored)](double score) {
        return static_cast<uint64_t>(std::fmin((top - score) / width + 0.5, 0x1p62));
    });
    std::vector<bool> crowded(found.size());
    for (size_t j = 0; j < found.size(); ++j) crowded[j] = found[j] == kCrowded;
    return crowded;
}

bool may_crowd_before_bias(std::span<const double> weights, std::span<const float> bias, DType stored) {
    constexpr size_t kSampled = 64;
    constexpr size_t kLeastCrowd = 8;
    constexpr double kErrorOfBias = 0x1p-13;  // which is kept in fp32
    const auto weighs = [](double weight) { return weight > kWeightless; };
    const size_t stride = std::max<size_t>(1, std::ranges::count_if(weights, weighs) / kSampled);
    std::vector<double> scores;
    bool biased = false;
    for (size_t j = 0, seen = 0; j < weights.size(); ++j) {
        if (!weighs(weights[j]) || seen++ % stride != 0) continue;
        scores.push_back(std::log(weights[j]) - bias[j]);
        biased = biased || bias[j] != 0;
    }
    std::ranges::sort(scores);
    const double width = std::max(width_of_score_bin(stored), kErrorOfBias);
    for (size_t last = kLeastCrowd - 1; biased && last < scores.size(); ++last) {
        if (scores[last] - scores[last + 1 - kLeastCrowd] <= width) return true;
    }
    return false;
}

int64_t CrowdCounter::count(std::span<const double> weights, std::span<const float> rounded, double sum, DType stored,
                            std::span<float> multiplicity) {
    const Binning binning(stored);
    return stored == DType::Fp32 ? count_in_hash(binning, weights, sum, multiplicity)
                                 : count_in_table(binning, rounded, sum, multiplicity);
}

int64_t CrowdCounter::count_in_hash(const Binning& binning, std::span<const double> weights, double sum,
                                    std::span<float> multiplicity) {
    slots_.assign(std::bit_ceil(3 * weights.size()), {});
    const int shift = 64 - std::countr_zero(slots_.size());
    const auto slot_of = [&](uint64_t bin) -> Slot& {
        size_t at = bin * 0x9E3779B97F4A7C15 >> shift;
        while (slots_[at].keys > 0 && slots_[at].bin != bin) at = (at + 1) & (slots_.size() - 1);
        return slots_[at];
    };
    const double inverse = 1 / sum;
    int64_t visible = 0;
    for (const double weight : weights) {
        if (std::signbit(weight)) continue;
        ++visible;
        const uint64_t bin = binning(weight * inverse);
        Slot& slot = slot_of(bin);
        slot.bin = bin;
        slot.multiplicity = ++slot.keys == 1 ? 1 : kHidden;
    }
    for (size_t j = 0; j < weights.size(); ++j) {
        multiplicity[j] = kHidden;
        if (std::signbit(weights[j])) continue;
        Slot& slot = slot_of(binning(weights[j] * inverse));
        if (slot.multiplicity == kHidden) {
            uint32_t near = 0;
            for (uint64_t bin = slot.bin - kNeighbours; bin <= slot.bin + kNeighbours; ++bin) near += slot_of(bin).keys;
            slot.multiplicity = multiplicity_of(static_cast<int>(slot.keys), static_cast<int>(near));
        }
        multiplicity[j] = slot.multiplicity;
    }
    return visible;
}

}  // namespace rankcheck::golden
