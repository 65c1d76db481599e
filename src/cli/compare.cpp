#include "commands/compare.h"

#include "cli/command.h"
#include "io/file.h"

namespace rankcheck::cli {
namespace {

CompareOptions read_compare_options(const Options& options) {
    const Names& words = options.positional();
    const bool saved = words.size() == 1 && is_saved_case(words[0]);
    if (!saved && (words.size() < 2 || !is_folder(words[0]))) options.expect_positional({"GOLDEN", "ACTUAL"});
    CompareOptions compare{.command = options.command(),
                           .golden = words[0],
                           .actual = {words.begin() + 1, words.end()},
                           .dtype = parse_dtype(options.text("dtype")),
                           .shape = parse_shape(options.text("shape")),
                           .ranks = read_ranks(options),
                           .thresholds = options.text("thresholds"),
                           .out = options.text("out")};
    if (options.has("dtype") && !compare.dtype) bad_input("--dtype: {}", unknown_dtype(options.text("dtype")));
    if (options.has("shape") && !compare.shape) {
        bad_input("--shape must be positive extents, as in 16,1024, for at most 2^46 elements, not '{}'",
                  printable(options.text("shape")));
    }
    if (options.has("gate")) compare.gate = read_gate(options);
    if (!options.has("atol") && !options.has("rtol")) return compare;
    if (compare.gate) bad_input("--atol and --rtol take the place of the gate; leave out --gate");
    compare.tolerance = {options.not_negative("atol", 0), options.not_negative("rtol", 0)};
    return compare;
}

}  // namespace

Command compare_command() {
    const Flags own = {{"dtype", "T", "the type of a file that does not state one"},
                       {"shape", "A,B", "the shape of a raw file"},
                       {"atol", "X", "in place of the gate, hold each element to atol + rtol * |golden|"},
                       {"rtol", "X", "the one that is left out is 0"},
                       {"ranks", "N", "refuse another rank count"},
                       {"out", "DIR", "a new or empty folder (default: a new one under results/)"}};
    return {"compare",
            "GOLDEN (ACTUAL | OUTPUT=ACTUAL...) | SAVED_CASE",
            "judge your own outputs, such as out_{rank}.npy, against a case folder or a file",
            gate_flags() + own,
            Command::Mpi::Never,
            [](const Options& options, Control*) {
                const CompareOptions compare = read_compare_options(options);
                return is_folder(compare.golden) ? compare_with_case(compare) : compare_with_file(compare);
            }};
}

}  // namespace rankcheck::cli
