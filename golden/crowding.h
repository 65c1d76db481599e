// Equal probabilities round alike, so their errors add up instead of averaging out. This finds them.
#pragma once

#include <span>
#include <vector>

#include "core/dtype.h"

namespace rankcheck::golden {

constexpr float kCrowded = 0;

// For each probability: kCrowded if so many are near it that their errors count as one-sided, else how many share
// its rounding error (1 or more). Near means in the same quarter of a step of `stored`.
std::vector<float> multiplicities(std::span<const double> probabilities, DType stored);

// The same without sorting, and with memory that is kept from row to row.
class CrowdCounter {
  public:
    static constexpr float kHidden = -1;

    // The probabilities are `weights` over `sum`. A weight of -0 is a hidden key's. Gives the number of the others.
    int64_t count(std::span<const double> weights, double sum, DType stored, std::span<float> multiplicity);

  private:
    struct Slot {
        uint64_t bin = 0;
        uint32_t keys = 0;
        float multiplicity = kHidden;  // until it is worked out
    };

    void count_in_table(uint64_t lowest, uint64_t highest, std::span<float> multiplicity);
    void count_in_hash(std::span<float> multiplicity);

    std::vector<uint64_t> bins_;
    std::vector<uint32_t> below_;
    std::vector<Slot> slots_;
};

}  // namespace rankcheck::golden
