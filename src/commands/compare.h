// The `compare` command: judges outputs made elsewhere.
#pragma once

#include <optional>

#include "core/error.h"
#include "judge/tolerance.h"
#include "judge/verdict.h"

namespace rankcheck {

struct CompareOptions {
    Names command;
    std::string golden;          // a case folder, or a tensor's name
    Names actual;                // a tensor's name or the case folder of a run, or else OUTPUT=NAME for each output
    std::optional<DType> dtype;  // of files that do not state one
    std::optional<Shape> shape;
    std::optional<int> ranks;
    std::optional<Gate> gate;
    std::optional<Tolerance> tolerance;  // in place of a gate
    std::string thresholds;
    std::string out;
};

// Whether Python's `report.save` wrote the folder. It then holds outputs too, and `actual` may be empty.
bool is_saved_case(const std::string& folder);

// Against a case folder, by the gate that `run` uses.
ExitCode compare_with_case(CompareOptions options);

// Against a plain file, which has no bound. Neither file is held in memory.
ExitCode compare_with_file(const CompareOptions& options);

}  // namespace rankcheck
