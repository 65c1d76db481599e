#include "cli/command.h"
#include "run/runner.h"

namespace rankcheck::cli {

Command run_command() {
    const Flags own = {
        {"plugin", "LIB.so", "judge this library in place of the built-in operators"},
        {"on-skip", "allow|error", "whether a case that the plugin skips makes the status 2 (default allow)"},
        {"inject", "FAULT[@RANK]", "plant a fault; `rankcheck list faults` names them"},
        {"keep", "all|golden|failed|none", "which HDF5 files to write (default all)"},
        {"goldens", "DIR", "reuse what `rankcheck golden` or an earlier run wrote"},
        {"out", "DIR", "a new or empty folder (default: a new one under results/)"}};
    return {"run",
            kSources,
            "run cases on every rank and judge them (default: the acceptance suite)",
            selection_flags() + backend_flags() + timeout_flag() + gate_flags() + seed_flag() + own,
            Command::Mpi::Always,
            [](const Options& options, Control* control) {
                RunOptions run;
                control->together([&] {
                    run = {options.command(),
                           read_selection(options),
                           read_machine(options),
                           read_gate(options),
                           options.text("thresholds"),
                           options.text("inject"),
                           read_seed(options),
                           static_cast<Keep>(options.choice("keep", {"all", "golden", "failed", "none"})),
                           options.text("goldens"),
                           options.text("out"),
                           options.text("plugin"),
                           options.choice("on-skip", {"allow", "error"}) == 1};
                });
                return run_cases(*control, run);
            }};
}

}  // namespace rankcheck::cli
