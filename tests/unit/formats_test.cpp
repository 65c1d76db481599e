#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <bit>
#include <cmath>

#include "core/csv.h"
#include "core/dtype.h"
#include "io/file.h"
#include "ops/wire.h"

namespace rankcheck {
namespace {

DType dtype_named(const std::string& name) {
    const std::optional<DType> dtype = parse_dtype(name);
    if (!dtype) throw std::invalid_argument("no dtype is called " + name);
    return *dtype;
}

TEST(Formats, EveryCodeMatchesTheOutsideTables) {
    int checked = 0;
    for (const char* table : {"tests/data/dtype_tables.csv", "tests/data/hifloat8.csv"}) {
        for (const Names& row : parse_csv(read_text(table))) {
            if (row[0] == "dtype") continue;
            const DType dtype = dtype_named(row[0]);
            const uint64_t code = std::stoul(row[1]);
            const double value = std::strtod(row[2].c_str(), nullptr);
            ++checked;
            if (std::isnan(value)) {
                EXPECT_TRUE(std::isnan(decode(dtype, code))) << row[0] << " " << code;
                continue;
            }
            EXPECT_EQ(std::bit_cast<uint64_t>(decode(dtype, code)), std::bit_cast<uint64_t>(value))
                << row[0] << " " << code;
            EXPECT_EQ(encode(dtype, value), code) << row[0] << " " << value;
        }
    }
    EXPECT_EQ(checked, 6 * 256 + 16);
}

TEST(Formats, EveryMidpointRoundsToEvenAndItsNeighboursToNearest) {
    for (const DType dtype :
         {DType::Fp16, DType::Bf16, DType::Fp8E4M3, DType::Fp8E5M2, DType::Fp8E4M3Fnuz, DType::Fp4E2M1}) {
        for (uint64_t code = 0; decode(dtype, code) < info(dtype).max; ++code) {
            const double low = decode(dtype, code);
            const double high = decode(dtype, code + 1);
            const double middle = (low + high) / 2;
            ASSERT_EQ(round_to(dtype, middle), code % 2 == 0 ? low : high) << name_of(dtype) << " " << middle;
            ASSERT_EQ(round_to(dtype, std::nextafter(middle, 0)), low);
            ASSERT_EQ(round_to(dtype, -std::nextafter(middle, HUGE_VAL)), -high);
        }
    }
}

TEST(Formats, LimitsOfRounding) {
    EXPECT_EQ(round_to(DType::Fp16, 65519.9), 65504);
    EXPECT_EQ(round_to(DType::Fp16, 65520), HUGE_VAL);
    EXPECT_EQ(round_to(DType::Fp8E4M3, 464), 448);
    EXPECT_EQ(encode(DType::Fp8E4M3, 465), 0x7FU);
    EXPECT_EQ(encode(DType::Fp16, -HUGE_VAL), 0xFC00U);
    EXPECT_TRUE(std::isnan(decode(DType::Bf16, encode(DType::Bf16, NAN))));
    EXPECT_TRUE(std::signbit(round_to(DType::Fp16, -1e-30)));
    EXPECT_EQ(round_to(DType::Fp8E4M3, 1.0625 + 0x1p-40), 1.125);  // twice rounded, it would be 1
    EXPECT_EQ(round_to(DType::HiFloat8, 1.0625), 1.125);
    EXPECT_EQ(round_to(DType::HiFloat8, 40959), 32768);
    EXPECT_EQ(round_to(DType::HiFloat8, 40960), HUGE_VAL);
    EXPECT_EQ(decode(DType::Int4, encode(DType::Int4, -8)), -8);
    EXPECT_EQ(round_to(DType::Int8, 2.5), 2);
}

RC_GTEST_PROP(FormatProperties, Fp32AgreesWithTheProcessor, (uint32_t high, uint32_t low)) {
    const double near_a_float = std::bit_cast<float>(high) * (1 + low * 0x1p-54);
    RC_PRE(std::abs(near_a_float) < 3e38);
    RC_ASSERT(encode(DType::Fp32, near_a_float) == std::bit_cast<uint32_t>(static_cast<float>(near_a_float)));
}

TEST(Formats, NamesAsFrameworksSpellThem) {
    for (const char* name : {"bf16", "BFloat16", "torch.bfloat16", "bfloat16_t", "__nv_bfloat16"}) {
        EXPECT_EQ(parse_dtype(name), DType::Bf16);
    }
    for (const char* name : {"FP16", "half", "float16", "__half"}) EXPECT_EQ(parse_dtype(name), DType::Fp16);
    EXPECT_EQ(parse_dtype("float8_e4m3fn"), DType::Fp8E4M3);
    EXPECT_EQ(parse_dtype("float"), DType::Fp32);
    EXPECT_EQ(parse_dtype("HiFloat8"), DType::HiFloat8);
    EXPECT_EQ(parse_dtype("bf17"), std::nullopt);
}

TEST(Wire, FourBitCodesFillTheLowHalfFirstAndEachGroupStartsOnAByte) {
    const kernels::Groups groups{{5, 3, 4}, DType::Int4, DType::Fp32, 0, 2};
    const std::vector<float> values = {1, 2, -1, 4, 5};
    const Bytes codes = pack_codes(groups, values);
    EXPECT_EQ(codes, (Bytes{std::byte{0x21}, std::byte{0x0F}, std::byte{0x54}}));
    EXPECT_EQ(unpack_codes(groups, codes), values);
}

}  // namespace
}  // namespace rankcheck
