#include "tools/compare.h"

#include "cli/command.h"

namespace rankcheck::cli {

Command compare_command() {
    const Flags own = {{"dtype", "T", "the type of a file that does not state one"},
                       {"ranks", "N", "refuse goldens for another rank count"},
                       {"out", "DIR", "a new or empty folder (default: a new one under results/)"}};
    return {
        "compare",
        "GOLDEN ACTUAL",
        "judge your own outputs, such as out_{rank}.npy, against a case folder",
        gate_flags() + own,
        Command::Mpi::Never,
        [](const Options& options, Control*) {
            options.expect_positional({"GOLDEN", "ACTUAL"});
            const std::optional<DType> dtype = parse_dtype(options.text("dtype"));
            if (options.has("dtype") && !dtype) {
                bad_input("--dtype: unknown type '{}'; {}", printable(options.text("dtype")),
                          suggest(options.text("dtype"), {"fp32", "fp16", "bf16"}));
            }
            return compare({options.command(), options.positional()[0], options.positional()[1], dtype,
                            read_ranks(options), read_gate(options), options.text("thresholds"), options.text("out")});
        }};
}

}  // namespace rankcheck::cli
