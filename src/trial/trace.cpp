#include "trial/trace.h"

#include <algorithm>
#include <climits>

namespace rankcheck {

std::vector<uint64_t> trace_of(const Trial& trial) {
    const Buffers& buffers = trial.buffers();
    const auto digest_of = [&](const auto& messages, size_t begin, size_t end) {
        uint64_t result = 0;
        for (size_t i = begin; i < end; ++i) result = digest_of_message(messages[i], buffers, result);
        return result;
    };
    const Messages& log = trial.recorder().log();
    std::vector<uint64_t> trace;
    Recorder::Counts before;
    for (const Recorder::Counts& after : trial.recorder().transfers()) {
        trace.push_back(digest_of(log.sends, before.sends, after.sends));
        trace.push_back(digest_of(log.receives, before.receives, after.receives));
        before = after;
    }
    uint64_t outputs = 0;
    for (const OutputSpec& output : trial.plan().outputs(trial.recorder().rank())) {
        if (!output.in_any_order) outputs = buffers.digest_of(buffers.find(output.name), output.bytes(), outputs);
    }
    trace.push_back(outputs);
    return trace;
}

std::vector<Suspect> blame_rerun(const std::vector<int>& first_differences, int first_rank) {
    std::vector<Suspect> suspects;
    int earliest = INT_MAX;
    for (int rank = 0; rank < std::ssize(first_differences); ++rank) {
        const int index = first_differences[rank];
        if (index >= 0) earliest = std::min(earliest, index);
        if (index >= 0 && index % 2 == 0) {
            suspects.push_back(
                {first_rank + rank, -1, "rerun", "from the same data it made other bits the second time"});
        }
    }
    if (!suspects.empty()) return suspects;
    for (int rank = 0; rank < std::ssize(first_differences); ++rank) {
        if (first_differences[rank] == earliest) {
            suspects.push_back(
                {first_rank + rank, -1, "transfer", "the same sends reached it as other bits the second time"});
        }
    }
    return suspects;
}

}  // namespace rankcheck
