#include "perflog/perflog.h"

#include <algorithm>

#include "cli/command.h"

namespace rankcheck::cli {
namespace {

ExitCode parse_or_run(const Options& options, Control*) {
    PerflogOptions perflog{options.has("csv")};
    if (options.has("min-busbw")) perflog.min_bus_bw = options.not_negative("min-busbw", 0);
    const Names& words = options.positional();
    const Names actions = {"parse", "run"};
    if (words.empty()) bad_input("perflog takes `parse FILE` or `run DIR COLLECTIVE [-- ARGS]`");
    if (!contains(actions, words[0])) {
        bad_input("perflog: unknown action '{}'; {}", printable(words[0]), suggest(words[0], actions));
    }
    if (words[0] == "parse") {
        if (words.size() != 2) bad_input("perflog parse takes one FILE, or - for standard input");
        if (options.has("timeout")) bad_input("--timeout is for `perflog run`");
        return perflog_parse(words[1], perflog);
    }
    const Names& command = options.command();
    const auto dashes = std::find(command.begin(), command.end(), "--");
    const Names arguments(dashes == command.end() ? dashes : dashes + 1, command.end());
    if (words.size() != 3 + arguments.size()) {
        bad_input("perflog run takes DIR and COLLECTIVE, and the test's own arguments after --");
    }
    return perflog_run({words[1], words[2], arguments, options.positive("timeout", 1800)}, perflog);
}

}  // namespace

Command perflog_command() {
    return {"perflog",
            "parse FILE | run DIR COLLECTIVE [-- ARGS]",
            "read a log of nccl-tests or rccl-tests, or run the site's own binary, and print JSON",
            {{"csv", "", "print a flat table instead"},
             {"min-busbw", "GB/S", "the least bus bandwidth at the largest size of each sweep"},
             {"timeout", "SECONDS", "for the whole of `run` (default 1800)"}},
            Command::Mpi::Never,
            parse_or_run};
}

}  // namespace rankcheck::cli
