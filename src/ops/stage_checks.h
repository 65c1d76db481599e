// Checks of one kernel call against a golden of the operands that it really had.
#pragma once

#include <typeindex>

#include "golden/arithmetic.h"
#include "kernels/launch.h"
#include "ops/device_memory.h"

namespace rankcheck {

// Unchecked: the operands are beyond judging, as when they hold NaN or would overflow.
enum class StageStatus { Right, Unchecked, Wrong };

struct StageContext {
    const DeviceMemory& memory;
    golden::Arithmetic arithmetic;
    std::vector<int64_t> audited_queries;  // see Operator
};

struct StageCheck {
    template <class Args>
    explicit StageCheck(StageStatus (*check)(const Args&, const StageContext&))
        : family(typeid(Args)), run([check](const kernels::Call& call, const StageContext& context) {
              return check(*call.as<Args>(), context);
          }) {}

    std::type_index family;
    std::function<StageStatus(const kernels::Call&, const StageContext&)> run;
};

// By the check of the call's family, and Unchecked if there is none.
StageStatus check_stage(const std::vector<StageCheck>& checks, const kernels::Call& call, const StageContext& context);

// For writing a check: what the default gate makes of a stage's output.
StageStatus judge_stage(Expectation expectation, std::span<const float> output, const golden::Arithmetic& arithmetic);

StageCheck copy_check();
StageCheck amax_check();
StageCheck quantize_check();
StageCheck sum_check();
StageCheck attention_check();
StageCheck add_check();

}  // namespace rankcheck
