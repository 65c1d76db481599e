// Equal probabilities round alike, so their errors add up instead of averaging out. This finds them.
#pragma once

#include <span>
#include <vector>

#include "core/dtype.h"

namespace rankcheck::golden {

constexpr float kCrowded = 0;
constexpr double kWeightless = 0x1p-60;  // a weight at which a key joins no crowd before the bias
constexpr uint64_t kNeighbours = 16;     // bins on each side that give the local density

// Bins are numbered as the values of a format with two more bits than `stored` are, subnormals included.
struct Binning {
    explicit Binning(DType stored);
    uint64_t operator()(double p) const;

    int mantissa_bits;
    double smallest_normal;
};

// `keys` is the number in a bin, and `near` the number in the bin and its neighbours together.
float multiplicity_of(int keys, int near);

// For each probability, gives the number of keys that are likely to have the same rounding error (1 or more), or
// kCrowded if so many are near it that their errors count as one-sided. Near means in the same quarter of a step of
// `stored`.
std::vector<float> multiplicities(std::span<const double> probabilities, DType stored);

// A kernel rounds a weight against its running maximum. Under a bias by position, keys whose scores are equal before
// the bias lie as far below it in every tile, and so round alike, though their probabilities differ. This finds those
// that are crowded in that way. `scores` are without the bias.
std::vector<bool> crowded_before_bias(std::span<const double> scores, DType stored);

// A quick test for the same, on some of a row's keys. It finds a crowd that has an eighth of them or more.
bool may_crowd_before_bias(std::span<const double> weights, std::span<const float> bias, DType stored);

struct CrowdTable {
    std::vector<int32_t> places;  // of each key in the next two
    std::vector<int32_t> counts;  // all zero between two rows
    std::vector<float> by_bin;    // multiplicities
};

// Computes the multiplicities without sorting, and keeps its memory from one row to the next.
class CrowdCounter {
  public:
    static constexpr float kHidden = -1;

    // The probabilities are `weights` divided by `sum`, and the number of weights is a multiple of 16. A weight of -0
    // marks a hidden key. `rounded` has them in fp32. Returns the number of visible keys.
    int64_t count(std::span<const double> weights, std::span<const float> rounded, double sum, DType stored,
                  std::span<float> multiplicity);

    // The same for fp32 weights alone, whose sign marks a hidden key. The bins must be wider than a step of fp32.
    int64_t count_in_table(const Binning& binning, std::span<const float> weights, double sum,
                           std::span<float> multiplicity);

  private:
    struct Slot {
        uint64_t bin = 0;
        uint32_t keys = 0;
        float multiplicity = kHidden;  // kHidden until it has been computed
    };

    int64_t count_in_hash(const Binning& binning, std::span<const double> weights, double sum,
                          std::span<float> multiplicity);

    CrowdTable table_;
    std::vector<Slot> slots_;
};

}  // namespace rankcheck::golden
