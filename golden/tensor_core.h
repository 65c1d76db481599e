// How NVIDIA's tensor cores compute c + a . b, bit for bit. docs/cards.md gives the rule and its sources.
#pragma once

#include <optional>
#include <span>

namespace rankcheck::golden {

enum class MmaInput { Fp16, Bf16, Tf32, E4M3, E5M2 };
enum class MmaResult { Fp32, Fp16 };

// One card's arithmetic for one format of a and b.
class TensorCore {
  public:
    // A value of a or b, with the exponent that its format stores.
    struct Factor {
        double value = 0;
        int exponent = kNoExponent;
    };

    // Empty where no card of this compute capability (80 for 8.0) has been measured with these formats.
    static std::optional<TensorCore> of(int capability, MmaInput input, MmaResult result = MmaResult::Fp32);

    // The same for the instruction mma.sync. From Hopper on it has no fp8 unit: it widens to fp16, and issues twice.
    static std::optional<TensorCore> of_mma_sync(int capability, MmaInput input);

    // `value` must be one that the input format holds exactly.
    Factor factor(float value) const;

    // a and b have the same length. Infinities and NaNs combine as in IEEE arithmetic.
    float dot(std::span<const Factor> a, std::span<const Factor> b, float c) const;

  private:
    // A zero has this exponent, so it never decides how a sum is aligned.
    static constexpr int kNoExponent = -500;

    static int stored_exponent(double value, int least);
    float dot_in_order(std::span<const Factor> a, std::span<const Factor> b, float c) const;
    double add_block(std::span<const Factor> a, std::span<const Factor> b, double c) const;

    int least_input_exponent_ = -126;
    size_t block_ = 0;            // products that are added to c in one step
    int kept_bits_ = 0;           // of each addend, below the largest exponent in the step
    int least_alignment_ = -400;  // that exponent counts as at least this
    int result_bits_ = 23;        // in the fraction of each step's result
    MmaResult result_ = MmaResult::Fp32;
    bool adds_c_last_ = false;          // the products are summed from zero, and then c is added to nearest
    bool takes_pairs_in_turn_ = false;  // of 32 products, the first step has 0, 1, 4, 5 and so on
};

}  // namespace rankcheck::golden
