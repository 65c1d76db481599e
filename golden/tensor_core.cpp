#include "golden/tensor_core.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

namespace rankcheck::golden {
namespace {

// For 16-bit inputs. The other formats follow from it.
struct Generation {
    int capability;
    size_t block;
    int kept_bits;
    int least_alignment;
};

constexpr std::array kGenerations = {Generation{70, 4, 23, -400},  Generation{80, 8, 24, -132},
                                     Generation{86, 8, 24, -132},  Generation{89, 8, 24, -132},
                                     Generation{90, 16, 25, -133}, Generation{100, 16, 25, -133}};

double two_to_the(int exponent) {
    return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

}  // namespace

std::optional<TensorCore> TensorCore::of(int capability, MmaInput input, MmaResult result) {
    const auto* generation = std::ranges::find(kGenerations, capability, &Generation::capability);
    const bool fp8 = input == MmaInput::E4M3 || input == MmaInput::E5M2;
    const bool fp16_only = capability < 80 || result == MmaResult::Fp16;
    if (generation == kGenerations.end() || (fp16_only && input != MmaInput::Fp16) || (fp8 && capability < 89)) {
        return std::nullopt;
    }
    TensorCore core;
    core.block_ = input == MmaInput::Tf32 ? generation->block / 2 : generation->block;
    core.kept_bits_ = generation->kept_bits;
    core.least_alignment_ = generation->least_alignment;
    core.result_ = result;
    if (input == MmaInput::Fp16 || input == MmaInput::E5M2) core.least_input_exponent_ = -14;
    if (input == MmaInput::E4M3) core.least_input_exponent_ = -6;
    if (result == MmaResult::Fp16) {
        core.result_bits_ = 10;
        core.least_alignment_ = 4 - core.kept_bits_;
    }
    core.adds_c_last_ = fp8 && capability >= 100;
    if (fp8 && !core.adds_c_last_) {
        core.block_ *= 2;
        core.kept_bits_ = core.result_bits_ = 13;
    }
    return core;
}

std::optional<TensorCore> TensorCore::of_mma_sync(int capability, MmaInput input) {
    if (capability < 90 || (input != MmaInput::E4M3 && input != MmaInput::E5M2)) return of(capability, input);
    std::optional<TensorCore> core = of(capability, MmaInput::Fp16);
    if (core) core->adds_c_last_ = core->takes_pairs_in_turn_ = true;
    return core;
}

// A subnormal has the exponent of the smallest normal number, which is `least`.
int TensorCore::stored_exponent(double value, int least) {
    if (value == 0 || !std::isfinite(value)) return kNoExponent;
    return std::max(static_cast<int>(std::bit_cast<uint64_t>(value) >> 52 & 0x7FF) - 1023, least);
}

TensorCore::Factor TensorCore::factor(float value) const {
    return {value, stored_exponent(value, least_input_exponent_)};
}

float TensorCore::dot(std::span<const Factor> a, std::span<const Factor> b, float c) const {
    if (!takes_pairs_in_turn_) return dot_in_order(a, b, c);
    std::array<std::array<Factor, 32>, 2> reordered;
    for (size_t k = 0; k < a.size(); ++k) {
        const size_t place = k / 2 % 2 * 16 + k / 4 * 2 + k % 2;
        reordered[0].at(place) = a[k];
        reordered[1].at(place) = b[k];
    }
    return dot_in_order(reordered[0], reordered[1], c);
}

float TensorCore::dot_in_order(std::span<const Factor> a, std::span<const Factor> b, float c) const {
    double sum = adds_c_last_ ? 0 : c;
    for (size_t first = 0; first < a.size(); first += block_) {
        const size_t count = std::min(block_, a.size() - first);
        sum = add_block(a.subspan(first, count), b.subspan(first, count), sum);
    }
    return adds_c_last_ ? static_cast<float>(sum) + c : static_cast<float>(sum);
}

double TensorCore::add_block(std::span<const Factor> a, std::span<const Factor> b, double c) const {
    const bool narrow = result_ == MmaResult::Fp16;
    const int least_result_exponent = narrow ? -14 : -126;
    // A product is not normalised: its exponent is the sum of its factors' exponents.
    int alignment = std::max(stored_exponent(c, least_result_exponent), least_alignment_);
    double plain_sum = c;
    for (size_t k = 0; k < a.size(); ++k) {
        alignment = std::max(alignment, a[k].exponent + b[k].exponent);
        plain_sum += a[k].value * b[k].value;
    }
    if (!std::isfinite(plain_sum)) return plain_sum;

    // The casts cut each addend toward zero.
    const double per_step = two_to_the(kept_bits_ - alignment);
    auto steps = static_cast<int64_t>(c * per_step);
    for (size_t k = 0; k < a.size(); ++k) steps += static_cast<int64_t>(a[k].value * b[k].value * per_step);
    const double sum = static_cast<double>(steps) * two_to_the(alignment - kept_bits_);

    const int last_bit = stored_exponent(sum, least_result_exponent) - result_bits_;
    const double units = sum * two_to_the(-last_bit);
    const double result =
        (narrow ? std::nearbyint(units) : static_cast<double>(static_cast<int64_t>(units))) * two_to_the(last_bit);
    return std::abs(result) < (narrow ? 0x1p16 : 0x1p128) ? result : std::copysign(HUGE_VAL, result);
}

}  // namespace rankcheck::golden
