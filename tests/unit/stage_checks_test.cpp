// Stage checks say right, wrong or unchecked, and every row of the registry has what shared code asks of it.
#include "ops/stage_checks.h"

#include <gtest/gtest.h>

#include <cstring>

#include "cpu_operands.h"
#include "kernels/attention.h"
#include "kernels/cdist.h"
#include "ops/registry.h"

namespace rankcheck {
namespace {

class HostBuffers final : public DeviceMemory {
  public:
    std::byte* add(Bytes bytes) { return buffers_.emplace_back(std::move(bytes)).data(); }

    Bytes read(const std::byte* pointer, int64_t bytes) const override { return {pointer, pointer + bytes}; }
    void write(const std::byte* pointer, const Bytes& bytes) const override {
        std::memcpy(const_cast<std::byte*>(pointer), bytes.data(), bytes.size());
    }
    int64_t bytes_from(const std::byte* pointer) const override {
        for (const Bytes& buffer : buffers_) {
            if (pointer == buffer.data()) return std::ssize(buffer);
        }
        throw std::logic_error("not the start of a buffer");
    }

  private:
    std::vector<Bytes> buffers_;
};

// Two batches of three queries and five keys, of which a mask hides the second.
class AttentionStage : public testing::Test {
  protected:
    AttentionStage() {
        const auto operand = [this](int64_t count, const char* name) {
            return memory_.add(kernels::stored_as(DType::Fp32, kernels::normal_operands(DType::Fp32, count, name)));
        };
        args_ = {.q = operand(24, "q"),
                 .k = operand(40, "k"),
                 .v = operand(40, "v"),
                 .out = operand(24, "out"),
                 .q_strides = {12, 4, 4},
                 .k_strides = {20, 4, 4},
                 .v_strides = {20, 4, 4},
                 .out_strides = {12, 4, 4},
                 .batch = 2,
                 .q_len = 3,
                 .kv_len = 5,
                 .head_dim = 4,
                 .mask_kind = kernels::MaskKind::Bool,
                 .mask = memory_.add({std::byte{1}, std::byte{0}, std::byte{1}, std::byte{1}, std::byte{1}})};
    }

    StageStatus status_after(const kernels::AttentionArgs& launched) {
        kernels::launch(cpu_backend(), nullptr, launched);
        return check_stage({attention_check()}, args_, {memory_});
    }

    HostBuffers memory_;
    kernels::AttentionArgs args_;
};

TEST_F(AttentionStage, IsRightOnlyIfTheMaskAndEveryBatchWereHeeded) {
    kernels::AttentionArgs first_batch = args_;
    first_batch.batch = 1;
    EXPECT_EQ(status_after(first_batch), StageStatus::Wrong);
    kernels::AttentionArgs unmasked = args_;
    unmasked.mask_kind = kernels::MaskKind::None;
    EXPECT_EQ(status_after(unmasked), StageStatus::Wrong);
    EXPECT_EQ(status_after(args_), StageStatus::Right);
}

TEST_F(AttentionStage, IsUncheckedIfItsOperandsWereAlreadyNaN) {
    memory_.write(args_.k, Bytes(4, kernels::kPoison));
    EXPECT_EQ(status_after(args_), StageStatus::Unchecked);
}

TEST(StageChecks, AFamilyWithoutOneIsUnchecked) {
    const HostBuffers memory;
    EXPECT_EQ(check_stage({attention_check(), copy_check()}, kernels::CdistArgs{}, {memory}), StageStatus::Unchecked);
}

TEST(Registry, EveryRowHasAProbeAndFaultsAndThoseThatCommunicateHaveStageChecks) {
    for (const OperatorType& type : operator_types()) {
        ASSERT_NE(type.probe, nullptr) << type.name;
        EXPECT_NE(find_operator(type.probe(2).op), nullptr) << type.name;
        EXPECT_FALSE(type.faults.empty()) << type.name;
        EXPECT_EQ(type.communicates, !type.stage_checks.empty()) << type.name;
    }
}

}  // namespace
}  // namespace rankcheck
