#include "cli/command.h"
#include "tools/write_goldens.h"

namespace rankcheck::cli {

Command golden_command() {
    const Flags own = {{"ranks", "N", "for cases that do not say (default 1)"},
                       {"out", "DIR", "a new or empty folder; required"}};
    return {"golden",
            kSources,
            "write inputs and goldens, for `compare` or `run --goldens`",
            selection_flags() + seed_flag() + own,
            Command::Mpi::UnderLauncher,
            [](const Options& options, Control* control) {
                if (!options.has("out")) bad_input("golden needs --out DIR");
                write_goldens(control, {read_selection(options), read_ranks(options, 1), read_seed(options),
                                        options.text("out")});
                return ExitCode::Pass;
            }};
}

}  // namespace rankcheck::cli
