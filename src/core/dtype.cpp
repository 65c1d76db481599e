#include "core/dtype.h"

#include <algorithm>
#include <array>
#include <bit>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <cfloat>
#include <cmath>
#include <limits>
#include <utility>

#include "core/text.h"

namespace rankcheck {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// In the order of DType.
constexpr std::array<DTypeInfo, 23> kTypes = {{
    {"fp64", Encoding::Ieee, 64, 52, 1023, DBL_MAX},
    {"fp32", Encoding::Ieee, 32, 23, 127, FLT_MAX},
    {"fp16", Encoding::Ieee, 16, 10, 15, 65504},
    {"bf16", Encoding::Ieee, 16, 7, 127, 0x1.FEp127},
    {"fp8_e4m3", Encoding::TopIsNan, 8, 3, 7, 448},
    {"fp8_e5m2", Encoding::Ieee, 8, 2, 15, 57344},
    {"fp8_e4m3fnuz", Encoding::SignIsNan, 8, 3, 8, 240},
    {"fp8_e5m2fnuz", Encoding::SignIsNan, 8, 2, 16, 57344},
    {"fp6_e2m3", Encoding::AllFinite, 6, 3, 1, 7.5},
    {"fp6_e3m2", Encoding::AllFinite, 6, 2, 3, 28},
    {"fp4_e2m1", Encoding::AllFinite, 4, 1, 1, 6},
    {"hifloat8", Encoding::Tapered, 8, 3, 0, 32768},
    {"fp8_e8m0", Encoding::PowerOfTwo, 8, 0, 127, 0x1p127},
    {"int4", Encoding::Signed, 4, 0, 0, 7},
    {"int8", Encoding::Signed, 8, 0, 0, 127},
    {"int16", Encoding::Signed, 16, 0, 0, 32767},
    {"int32", Encoding::Signed, 32, 0, 0, 2147483647},
    {"int64", Encoding::Signed, 64, 0, 0, 0x1p63 - 1024},
    {"uint8", Encoding::Unsigned, 8, 0, 0, 255},
    {"uint16", Encoding::Unsigned, 16, 0, 0, 65535},
    {"uint32", Encoding::Unsigned, 32, 0, 0, 4294967295},
    {"uint64", Encoding::Unsigned, 64, 0, 0, 0x1p64 - 2048},
    {"bool", Encoding::Unsigned, 8, 0, 0, 1},
}};

// Spellings that remain once parse_dtype has dropped prefixes and suffixes and shortened "float" to "fp".
constexpr std::array<std::pair<std::string_view, DType>, 33> kAliases = {{
    {"double", DType::Fp64},
    {"f64", DType::Fp64},
    {"fp", DType::Fp32},
    {"f32", DType::Fp32},
    {"half", DType::Fp16},
    {"f16", DType::Fp16},
    {"bfp16", DType::Bf16},
    {"e4m3", DType::Fp8E4M3},
    {"e4m3fn", DType::Fp8E4M3},
    {"fp8_e4m3fn", DType::Fp8E4M3},
    {"e5m2", DType::Fp8E5M2},
    {"e4m3fnuz", DType::Fp8E4M3Fnuz},
    {"e5m2fnuz", DType::Fp8E5M2Fnuz},
    {"e2m3", DType::Fp6E2M3},
    {"fp6_e2m3fn", DType::Fp6E2M3},
    {"e3m2", DType::Fp6E3M2},
    {"fp6_e3m2fn", DType::Fp6E3M2},
    {"e2m1", DType::Fp4E2M1},
    {"fp4_e2m1fn", DType::Fp4E2M1},
    {"hifp8", DType::HiFloat8},
    {"hif8", DType::HiFloat8},
    {"e8m0", DType::Fp8E8M0},
    {"fp8_e8m0fnu", DType::Fp8E8M0},
    {"fp8_e8m0fn", DType::Fp8E8M0},
    {"f8_e4m3", DType::Fp8E4M3},
    {"f8_e5m2", DType::Fp8E5M2},
    {"f8_e8m0", DType::Fp8E8M0},
    {"fp8e4m3", DType::Fp8E4M3},
    {"fp8e5m2", DType::Fp8E5M2},
    {"fp8e4nv", DType::Fp8E4M3},
    {"fp8e5", DType::Fp8E5M2},
    {"int", DType::Int32},
    {"long", DType::Int64},
}};

// The result must be a normal double.
double two_to(int exponent) {
    return std::bit_cast<double>(static_cast<uint64_t>(exponent + 1023) << 52);
}

int exponent_of(double magnitude) {
    return static_cast<int>(std::bit_cast<uint64_t>(magnitude) >> 52) - 1023;
}

uint64_t ones(int bits) {
    return ~uint64_t{0} >> (64 - bits);
}

double round_binary(const DTypeInfo& type, double value) {
    const double magnitude = std::abs(value);
    if (!(magnitude <= 2 * type.max)) return value * kInfinity;
    // Doubles near this anchor are spaced as the format is near `magnitude`, so the addition does the rounding.
    const double anchor = two_to(std::max(exponent_of(magnitude), 1 - type.bias) - type.mantissa_bits + 52);
    const double rounded = (magnitude + anchor) - anchor;
    if (rounded == 0 && type.encoding == Encoding::SignIsNan) return 0;
    return std::copysign(rounded > type.max ? kInfinity : rounded, value);
}

uint64_t encode_binary(const DTypeInfo& type, double rounded) {
    const uint64_t sign_bit = uint64_t{1} << (type.bits - 1);
    const uint64_t sign = std::signbit(rounded) ? sign_bit : 0;
    if (!std::isfinite(rounded)) {
        if (type.encoding == Encoding::SignIsNan) return sign_bit;
        const bool infinite = type.encoding == Encoding::Ieee && std::isinf(rounded);
        return sign | ((sign_bit - 1) & ~(infinite ? ones(type.mantissa_bits) : 0));
    }
    const double magnitude = std::abs(rounded);
    const int exponent = std::max(exponent_of(magnitude), 1 - type.bias);
    // A normal number's leading 1 carries into the exponent field.
    const auto significand = static_cast<uint64_t>(magnitude * two_to(type.mantissa_bits - exponent));
    return sign | ((static_cast<uint64_t>(exponent + type.bias - 1) << type.mantissa_bits) + significand);
}

double decode_binary(const DTypeInfo& type, uint64_t code) {
    const uint64_t sign_bit = uint64_t{1} << (type.bits - 1);
    if (type.encoding == Encoding::SignIsNan && code == sign_bit) return kNan;
    const uint64_t mantissa = code & ones(type.mantissa_bits);
    const auto field = static_cast<int>((code & (sign_bit - 1)) >> type.mantissa_bits);
    const uint64_t significand = field == 0 ? mantissa : mantissa | uint64_t{1} << type.mantissa_bits;
    double magnitude = static_cast<double>(significand) * two_to(std::max(field, 1) - type.bias - type.mantissa_bits);
    if (magnitude > type.max) magnitude = type.encoding == Encoding::Ieee && mantissa == 0 ? kInfinity : kNan;
    return (code & sign_bit) != 0 ? -magnitude : magnitude;
}

// After the sign comes a prefix (11, 10, 01, 001, 0001) for an exponent field of 4 to 0 bits, or 0000 for a
// denormal. The field is the exponent's sign and then its magnitude without the leading 1.
double decode_hifloat8(uint64_t code) {
    const auto rest = static_cast<int>(code & 0x7F);
    const double sign = (code & 0x80) != 0 ? -1 : 1;
    if (rest == 0) return sign < 0 ? kNan : 0;
    if (rest == 0x6F) return sign * kInfinity;
    if (rest < 8) return sign * two_to(rest - 23);
    const int field_bits = rest >= 0x20 ? (rest >> 5) + 1 : rest >> 4;
    const int mantissa_bits = std::min(3, 5 - field_bits);
    int exponent = 0;
    if (field_bits > 0) {
        const int lead = 1 << (field_bits - 1);
        const int field = rest >> mantissa_bits;
        exponent = ((field & lead) != 0 ? -1 : 1) * (lead | (field & (lead - 1)));
    }
    const int mantissa = rest & ((1 << mantissa_bits) - 1);
    return sign * ((1 << mantissa_bits) + mantissa) * two_to(exponent - mantissa_bits);
}

uint64_t encode_hifloat8(double value) {
    using Step = std::pair<double, uint64_t>;
    static const auto ladder = [] {
        std::array<Step, 128> steps;
        for (uint64_t code = 0; code < steps.size(); ++code) steps[code] = {decode_hifloat8(code), code};
        std::sort(steps.begin(), steps.end());
        steps.back().first = 49152;  // infinity takes the place of this value
        return steps;
    }();
    if (std::isnan(value)) return 0x80;
    const double magnitude = std::min(std::abs(value), ladder.back().first);
    const auto* step = std::lower_bound(ladder.begin() + 1, ladder.end(), Step{magnitude, 0});
    if (magnitude - step[-1].first < step->first - magnitude) --step;
    return step->second | (value < 0 && step->second != 0 ? 0x80 : 0);
}

double round_power_of_two(double value) {
    if (!(value > 0)) return kNan;
    if (value >= 0x1.8p127) return kInfinity;
    const double below = two_to(std::max(exponent_of(value), -127));
    return value >= 1.5 * below ? 2 * below : below;
}

double lowest_integer(const DTypeInfo& type) {
    return type.encoding == Encoding::Signed ? -two_to(type.bits - 1) : 0;
}

}  // namespace

const DTypeInfo& info(DType type) {
    return kTypes[static_cast<size_t>(type)];
}

std::string name_of(DType type) {
    return std::string(info(type).name);
}

bool is_integer(DType type) {
    return info(type).encoding == Encoding::Signed || info(type).encoding == Encoding::Unsigned;
}

int64_t size_of(DType type) {
    return (info(type).bits + 7) / 8;
}

std::optional<DType> parse_dtype(std::string_view name) {
    std::string word = boost::to_lower_copy(std::string(name));
    for (const std::string_view prefix : {"torch.", "numpy.", "np.", "jnp.", "ml_dtypes.", "tl.",
                                          "at::", "c10::", "cutlass::", "std::", "acl_", "__nv_", "nv_", "__"}) {
        if (word.starts_with(prefix)) word.erase(0, prefix.size());
    }
    if (word.ends_with("_t")) word.resize(word.size() - 2);
    word = boost::replace_all_copy(boost::replace_all_copy(word, "float", "fp"), "-", "_");
    for (size_t i = 0; i < kTypes.size(); ++i) {
        if (kTypes[i].name == word) return static_cast<DType>(i);
    }
    for (const auto& [alias, type] : kAliases) {
        if (alias == word) return type;
    }
    return std::nullopt;
}

std::string unknown_dtype(std::string_view name) {
    const std::string word = boost::to_lower_copy(std::string(name));
    if (word.ends_with("fp8") || word.ends_with("float8") || word == "f8") {
        return "the type '" + printable(name) + "' is ambiguous; write fp8_e4m3 or fp8_e5m2";
    }
    Names names;
    for (const DTypeInfo& type : kTypes) names.emplace_back(type.name);
    return "unknown type '" + printable(name) + "'; " + suggest(name, names);
}

double unit_roundoff(DType type) {
    return two_to(-info(type).mantissa_bits - 1);
}

double smallest_subnormal(DType type) {
    return decode(type, 1);
}

double round_to(DType type, double value) {
    if (type == DType::Fp64) return value;
    const DTypeInfo& format = info(type);
    switch (format.encoding) {
        case Encoding::Tapered: return decode_hifloat8(encode_hifloat8(value));
        case Encoding::PowerOfTwo: return round_power_of_two(value);
        case Encoding::Signed:
        case Encoding::Unsigned: {
            const double rounded = std::nearbyint(value) + 0.0;
            return rounded > format.max || rounded < lowest_integer(format) ? rounded * kInfinity : rounded;
        }
        default: return round_binary(format, value);
    }
}

uint64_t encode(DType type, double value) {
    if (type == DType::Fp64) return std::bit_cast<uint64_t>(value);
    const DTypeInfo& format = info(type);
    const double rounded = round_to(type, value);
    switch (format.encoding) {
        case Encoding::Tapered: return encode_hifloat8(value);
        case Encoding::PowerOfTwo: return std::isfinite(rounded) ? exponent_of(rounded) + 127 : 0xFF;
        case Encoding::Signed:
        case Encoding::Unsigned: {
            const double whole = std::isnan(rounded) ? 0 : std::clamp(rounded, lowest_integer(format), format.max);
            return whole < 0 ? static_cast<uint64_t>(static_cast<int64_t>(whole)) & ones(format.bits)
                             : static_cast<uint64_t>(whole);
        }
        default: return encode_binary(format, rounded);
    }
}

double decode(DType type, uint64_t code) {
    if (type == DType::Fp64) return std::bit_cast<double>(code);
    if (type == DType::Fp32) return std::bit_cast<float>(static_cast<uint32_t>(code));
    const DTypeInfo& format = info(type);
    switch (format.encoding) {
        case Encoding::Tapered: return decode_hifloat8(code);
        case Encoding::PowerOfTwo: return code == 0xFF ? kNan : two_to(static_cast<int>(code) - 127);
        case Encoding::Signed:
            return static_cast<double>(static_cast<int64_t>(code << (64 - format.bits)) >> (64 - format.bits));
        case Encoding::Unsigned: return static_cast<double>(code);
        default: return decode_binary(format, code);
    }
}

}  // namespace rankcheck
