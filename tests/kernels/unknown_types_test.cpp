// No kernel, on any backend, takes a type that it does not know for one that it does.
#include <gtest/gtest.h>

#include <array>

#include "core/error.h"
#include "kernels/attention.h"
#include "kernels/cdist.h"
#include "kernels/launch.h"
#include "kernels/quantize.h"

namespace rankcheck::kernels {
namespace {

alignas(256) std::array<std::byte, 4096> memory;

void expect_refusal(const Call& call, const std::string& message) {
    for (const Backend* backend : {&cpu_backend(), &cuda_backend()}) {
        if (!backend->probe().built_in) continue;
        try {
            launch(*backend, nullptr, call);
            ADD_FAILURE() << backend->name << " does not say: " << message;
        } catch (const Error& error) {
            EXPECT_EQ(error.what(), message) << backend->name;
        }
    }
}

QuantizeArgs quantize(DType format, DType scale_type = DType::Fp32, DType dtype = DType::Fp32) {
    return {{{16, 16, 8}, format, scale_type, 0, 1}, dtype, memory.data(), &memory[1024], &memory[2048]};
}

SumArgs sum(DType format, DType scale_type = DType::Fp32, DType addend = DType::Fp32, DType dtype = DType::Fp32) {
    return {quantize(format, scale_type).groups,
            1,
            memory.data(),
            memory.data(),
            addend,
            memory.data(),
            dtype,
            &memory[1024]};
}

TEST(UnknownTypes, OfCodes) {
    expect_refusal(quantize(DType::Fp8E8M0), "no kernel handles codes of " + name_of(DType::Fp8E8M0));
    expect_refusal(quantize(DType::HiFloat8), "no kernel handles codes of hifloat8");
    expect_refusal(sum(DType::Uint8), "no kernel handles codes of uint8");
    expect_refusal(sum(DType::Int4), "no kernel takes 8-bit codes of int4");
}

TEST(UnknownTypes, OfScales) {
    expect_refusal(quantize(DType::Int8, DType::Fp8E4M3), "no kernel takes scales of fp8_e4m3");
    expect_refusal(sum(DType::Int8, DType::Fp8E5M2), "no kernel takes scales of fp8_e5m2");
}

TEST(UnknownTypes, OfElements) {
    const std::string message = "no kernel takes elements of int16";
    expect_refusal(quantize(DType::Int8, DType::Fp32, DType::Int16), message);
    expect_refusal(sum(DType::Int8, DType::Fp32, DType::Int16), message);
    expect_refusal(sum(DType::Int8, DType::Fp32, DType::Fp32, DType::Int16), message);
    const Points points{memory.data(), 1, 16};
    expect_refusal(CdistArgs{DType::Int16, points, points, 16, 2, &memory[1024]}, message);
    for (const int head_dim : {3, 64}) {  // only the second suits tensor cores
        const std::byte* in = memory.data();
        expect_refusal(
            AttentionArgs{.dtype = DType::Int16, .q = in, .k = in, .v = in, .out = &memory[1024], .head_dim = head_dim},
            message);
    }
}

}  // namespace
}  // namespace rankcheck::kernels
