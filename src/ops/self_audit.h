// An operator's own look at its buffers after a failed run.
#pragma once

#include <optional>

#include "ops/inputs.h"
#include "ops/stage_checks.h"

namespace rankcheck {

struct AuditedRun {
    const DeviceMemory& memory;
    std::function<const std::byte*(std::string_view name)> buffer;
    const Inputs& inputs;
    int rank;
    int first_rank;  // of the group, in the job
    golden::Arithmetic arithmetic;
};

struct SelfAudit {
    struct Finding {
        std::string stage;
        std::string detail;
    };

    std::optional<Finding> changed;  // data changed while this rank held it

    // What the rank computed, against a golden of the case's true inputs. If it is wrong, that is the rank's own fault
    // only where all that it was sent was right.
    StageStatus computed = StageStatus::Right;
    std::string stage;

    void note(StageStatus status, const std::string& own_stage) {
        if (status > computed) std::tie(computed, stage) = std::pair(status, own_stage);
    }
};

}  // namespace rankcheck
