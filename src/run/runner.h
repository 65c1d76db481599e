// The `run` command: the loop over cases.
#pragma once

#include "judge/verdict.h"
#include "run/machine.h"
#include "run/selection.h"

namespace rankcheck {

// Which HDF5 files a run leaves.
enum class Keep { All, Golden, Failed, None };

struct RunOptions {
    Names command;  // as typed, from the program's name on
    Selection selection;
    MachineRequest machine;
    Gate gate = Gate::Bound;
    std::string thresholds;
    std::string inject;
    uint64_t seed = 1;
    Keep keep = Keep::All;
    std::string goldens;
    std::string out;
    std::string plugin;
    bool skip_is_error = false;
};

// Collective, with the same result on every rank.
ExitCode run_cases(Control& control, const RunOptions& options);

// CANN's table, with the limits of a --thresholds file if `path` names one.
ThresholdTable load_thresholds(const std::string& path);

}  // namespace rankcheck
