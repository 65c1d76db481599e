#include "golden/crowding.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace rankcheck::golden {
namespace {

constexpr int kExtraBits = 2;
constexpr uint64_t kNeighbours = 16;  // bins on each side that give the local density

}  // namespace

std::vector<float> multiplicities(std::span<const double> probabilities, DType stored) {
    // Bins are numbered as the values of a format with kExtraBits more precision are, subnormals included.
    const int mantissa_bits = info(stored).mantissa_bits + kExtraBits;
    const double smallest_normal = std::ldexp(1.0, 1 - info(stored).bias);
    const auto bin_of = [&](double p) {
        const bool subnormal = p < smallest_normal;
        const uint64_t bin = std::bit_cast<uint64_t>(subnormal ? p + smallest_normal : p) >> (52 - mantissa_bits);
        return subnormal ? bin - (uint64_t{1} << mantissa_bits) : bin;
    };
    std::vector<std::pair<uint64_t, size_t>> sorted(probabilities.size());
    for (size_t j = 0; j < sorted.size(); ++j) sorted[j] = {bin_of(probabilities[j]), j};
    std::sort(sorted.begin(), sorted.end(), [](const auto& a, const auto& b) { return a.first < b.first; });

    std::vector<float> result(sorted.size());
    size_t near_begin = 0;
    size_t near_end = 0;
    for (size_t begin = 0, end = 0; begin < sorted.size(); begin = end) {
        const uint64_t bin = sorted[begin].first;
        while (end < sorted.size() && sorted[end].first == bin) ++end;
        while (sorted[near_begin].first + kNeighbours < bin) ++near_begin;
        while (near_end < sorted.size() && sorted[near_end].first <= bin + kNeighbours) ++near_end;
        const auto count = static_cast<float>(end - begin);
        const float density = (static_cast<float>(near_end - near_begin) - count) / (2 * kNeighbours);
        const float multiplicity = count > 8 + 2 * density ? kCrowded : std::max(1.0F, count - density);
        for (size_t i = begin; i < end; ++i) result[sorted[i].second] = multiplicity;
    }
    return result;
}

}  // namespace rankcheck::golden
