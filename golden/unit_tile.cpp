#include "golden/unit_tile.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

#include "golden/tensor_core.h"

namespace rankcheck::golden {
namespace {

struct TileRow {
    std::vector<double> values;
    std::vector<TensorCore::Factor> factors;
    double step = HUGE_VAL;  // every value is a multiple of this power of two
};

double lowest_bit(double value) {
    if (value == 0) return HUGE_VAL;
    const auto significand = static_cast<uint64_t>(std::scalbn(std::abs(value), 52 - std::ilogb(value)));
    return std::scalbn(1.0, std::ilogb(value) - 52 + std::countr_zero(significand));
}

TileRow read_tile_row(const uint32_t* words, DType input, const std::optional<TensorCore>& core) {
    TileRow row;
    for (int k = 0; k < row_length(input); ++k) {
        const double value = row.values.emplace_back(row_value(words, input, k));
        if (core) row.factors.push_back(core->factor(static_cast<float>(value)));
        row.step = std::min(row.step, lowest_bit(value));
    }
    return row;
}

std::optional<TensorCore> model_of(Unit unit, DType input, int capability) {
    switch (unit) {
        case Unit::MmaTf32: return TensorCore::of_mma_sync(capability, MmaInput::Tf32);
        case Unit::MmaBf16: return TensorCore::of_mma_sync(capability, MmaInput::Bf16);
        case Unit::MmaFp16: return TensorCore::of_mma_sync(capability, MmaInput::Fp16);
        case Unit::MmaFp8:
            return TensorCore::of_mma_sync(capability, input == DType::Fp8E4M3 ? MmaInput::E4M3 : MmaInput::E5M2);
        default: return std::nullopt;
    }
}

TileResult fma_result(Unit unit, double a, double b, double c) {
    const double sum = unit == Unit::Fp64
                           ? std::fma(a, b, c)
                           : std::fma(static_cast<float>(a), static_cast<float>(b), static_cast<float>(c));
    return {.certain = encode(info(unit).result, sum), .exact = sum};
}

TileResult dot_result(Unit unit, DType input, const TileRow& a, const TileRow& b, double c) {
    // A tensor core aligns a subnormal factor as if it were the smallest normal number.
    const double normal = is_integer(input) ? 0 : std::ldexp(smallest_subnormal(input), info(input).mantissa_bits);
    TileResult result{.exact = c};
    double size = std::abs(c);
    for (size_t k = 0; k < a.values.size(); ++k) {
        result.exact += a.values[k] * b.values[k];
        size += std::max(std::abs(a.values[k]), normal) * std::max(std::abs(b.values[k]), normal);
    }
    // The fewest bits that any measured card keeps below a sum's largest exponent.
    const double kept = unit == Unit::MmaFp8 ? 0x1p13 : 0x1p23;
    if (unit == Unit::MmaInt8 || size < kept * std::min(a.step * b.step, lowest_bit(c))) {
        result.certain = encode(info(unit).result, result.exact);
    }
    result.bound = 2 * static_cast<double>(a.values.size() + 2) * size / kept;
    return result;
}

}  // namespace

std::array<TileResult, UnitTile::kResults> tile_results(Unit unit, DType input, int capability, const UnitTile& tile) {
    const std::optional<TensorCore> core = model_of(unit, input, capability);
    std::vector<TileRow> a;
    std::vector<TileRow> b;
    for (const auto& words : tile.a) a.push_back(read_tile_row(words, input, core));
    for (const auto& words : tile.b) b.push_back(read_tile_row(words, input, core));
    std::array<TileResult, UnitTile::kResults> results;
    for (int i = 0; i < UnitTile::kResults; ++i) {
        const int row = i / UnitTile::kColumns;
        const int column = i % UnitTile::kColumns;
        const double c = decode(info(unit).result, tile.c[i]);
        const int k = (row + column) % row_length(input);
        results[i] = is_fma(unit) ? fma_result(unit, a[row].values[k], b[column].values[k], c)
                                  : dot_result(unit, input, a[row], b[column], c);
        if (!core) continue;
        results[i].modelled =
            std::bit_cast<uint32_t>(core->dot(a[row].factors, b[column].factors, static_cast<float>(c)));
    }
    return results;
}

}  // namespace rankcheck::golden
