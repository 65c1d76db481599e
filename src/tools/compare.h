// The `compare` command: judges outputs made elsewhere against a case folder, by the gate that `run` uses.
#pragma once

#include <optional>

#include "core/error.h"
#include "judge/verdict.h"

namespace rankcheck {

struct CompareOptions {
    Names command;
    std::string golden;
    std::string actual;          // a file name with {rank}, or the case folder of a run
    std::optional<DType> dtype;  // of files that do not state one
    std::optional<int> ranks;
    Gate gate = Gate::Bound;
    std::string thresholds;
    std::string out;
};

ExitCode compare(const CompareOptions& options);

}  // namespace rankcheck
