#include "tools/diff.h"

#include "cli/command.h"

namespace rankcheck::cli {

Command diff_command() {
    return {"diff",
            "RUN_A RUN_B",
            "show what changed from one run to another; exit 1 if a case got worse or is gone",
            {},
            Command::Mpi::Never,
            [](const Options& options, Control*) {
                options.expect_positional({"RUN_A", "RUN_B"});
                return diff_runs(options.positional()[0], options.positional()[1]);
            }};
}

}  // namespace rankcheck::cli
