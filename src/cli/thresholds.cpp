#include "commands/thresholds.h"

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <charconv>
#include <set>

#include "cli/command.h"

namespace rankcheck::cli {

namespace {

std::vector<int> read_rank_counts(const Options& options) {
    constexpr int kMostThreads = 256;
    if (!options.has("rank-counts")) return {};
    Names words;
    boost::split(words, options.text("rank-counts"), boost::is_any_of(","));
    std::set<int> counts;
    for (const std::string& word : words) {
        int count = 0;
        const char* end = word.data() + word.size();
        if (std::from_chars(word.data(), end, count).ptr != end || count < 1 || count > kMostThreads) {
            bad_input("--rank-counts takes numbers from 1 to {}, as in 2,8,64, not '{}'", kMostThreads,
                      printable(word));
        }
        counts.insert(count);
    }
    return {counts.begin(), counts.end()};
}

}  // namespace

Command thresholds_command() {
    const Flags own = {{"ranks", "N", "for cases that do not say (default 4); they are threads, on the CPU"},
                       {"thresholds", "FILE", "compare these limits in place of CANN's"},
                       {"formats", "", "only compare the wire formats of collectives: error against bytes"},
                       {"rank-counts", "LIST", "on which to compare them (default: 2,4,8 and the case's own)"},
                       {"out", "DIR", "a new or empty folder (default: a new one under results/)"}};
    return {"thresholds",
            kSources,
            "compare pass rules per operator, dtype and format, and recommend limits",
            selection_flags() + seed_flag() + own,
            Command::Mpi::Never,
            [](const Options& options, Control*) {
                compare_thresholds({read_selection(options), read_ranks(options), read_seed(options),
                                    options.text("thresholds"), options.text("out"), options.has("formats"),
                                    read_rank_counts(options)});
                return ExitCode::Pass;
            }};
}

}  // namespace rankcheck::cli
