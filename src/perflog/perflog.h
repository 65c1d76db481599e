// The `perflog` command. It prints the runs whatever their verdict, and the reasons on standard error.
#pragma once

#include <optional>
#include <string>

#include "core/error.h"
#include "core/text.h"

namespace rankcheck {

struct PerflogOptions {
    bool csv = false;
    std::optional<double> min_bus_bw;
};

struct SiteRun {
    std::string folder;
    std::string collective;
    Names arguments;
    double timeout = 0;  // seconds
};

ExitCode perflog_parse(const std::string& path, const PerflogOptions& options);
ExitCode perflog_run(const SiteRun& request, const PerflogOptions& options);

}  // namespace rankcheck
