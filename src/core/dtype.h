// Number formats: their names, limits, bit patterns and rounding. Safe to include from CUDA code.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace rankcheck {

enum class DType : uint8_t {
    Fp64,
    Fp32,
    Fp16,
    Bf16,
    Fp8E4M3,
    Fp8E5M2,
    Fp8E4M3Fnuz,
    Fp8E5M2Fnuz,
    Fp6E2M3,
    Fp6E3M2,
    Fp4E2M1,
    HiFloat8,
    Fp8E8M0,
    Int4,
    Int8,
    Int16,
    Int32,
    Int64,
    Uint8,
    Uint16,
    Uint32,
    Uint64,
    Bool,
};

// What a format's bit patterns mean, and which of them are infinity or NaN.
enum class Encoding : uint8_t {
    Ieee,        // the top exponent holds infinity and NaN
    TopIsNan,    // no infinity; all ones is NaN
    SignIsNan,   // no infinity and no -0, whose pattern is NaN
    AllFinite,   // every pattern is a number
    Tapered,     // HiFloat8: a prefix says how many bits the exponent takes
    PowerOfTwo,  // an unsigned exponent alone
    Signed,
    Unsigned,
};

struct DTypeInfo {
    std::string_view name;
    Encoding encoding;
    int bits;
    int mantissa_bits;  // stored bits, without the leading 1
    int bias;
    double max;  // the largest finite value
};

const DTypeInfo& info(DType type);
std::string name_of(DType type);
bool is_integer(DType type);

// Bytes of one element that is stored by itself; a code of 4 or 6 bits then takes a whole byte.
int64_t size_of(DType type);

// Accepts names as frameworks spell them: "BFloat16", "torch.bfloat16", "bfloat16_t", "half".
std::optional<DType> parse_dtype(std::string_view name);

// Why parse_dtype does not know `name`, and what to write instead.
std::string unknown_dtype(std::string_view name);

// Half the distance from 1 to the next value: the largest relative error of rounding to nearest.
double unit_roundoff(DType type);
double smallest_subnormal(DType type);

// The nearest value of `type`, ties to even (HiFloat8: away from zero), in one rounding. A magnitude that rounds
// past the largest finite value gives infinity in every format, so a caller that saturates clamps first.
double round_to(DType type, double value);

// The bit pattern of round_to(type, value). In a format without infinity, an overflow gives NaN, or the largest value
// if the format has no NaN either.
uint64_t encode(DType type, double value);
double decode(DType type, uint64_t code);

}  // namespace rankcheck
