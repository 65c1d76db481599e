// Runs a program without a shell, in a process group of its own, and leaves nothing of that group behind.
#pragma once

#include <optional>

#include "core/text.h"
#include "perflog/log_text.h"

namespace rankcheck {

struct ProcessEnd {
    std::optional<int> exit_status;
    std::optional<int> signal;
    bool timed_out = false;
    std::optional<int> interrupted_by;  // a signal to this process, which was passed on
};

// A first word without a slash is looked up in PATH. At the deadline the group gets SIGTERM, and soon after SIGKILL.
ProcessEnd run_process(const Names& words, double seconds, const TextSink& output, const TextSink& errors);

}  // namespace rankcheck
