// Whether a sweep was right, complete and fast enough.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "core/error.h"
#include "perflog/perf_run.h"

namespace rankcheck {

struct NamedHalf {
    const char* name;
    std::optional<PerfHalf> PerfRow::*member;
};

constexpr std::array<NamedHalf, 2> kHalves = {
    {{"out of place", &PerfRow::out_of_place}, {"in place", &PerfRow::in_place}}};

// "float sum root 0": what the rows of one sweep share.
std::string sweep_name(const PerfRow& row);

bool has_wrong_data(const PerfHalf& half);

// A line for each half whose bus bandwidth, at the largest size of its sweep, is under the floor in GB/s. A run with
// no rows misses it.
Names missed_floor(const PerfRun& run, double min_bus_bw);

struct PerfVerdict {
    Names wrong;       // wrong data, a failed footer or a missed floor
    Names unfinished;  // a crash, no footer or a row that cannot be read

    ExitCode code() const;
    std::string status() const;  // "pass", "fail" or "error"
    Names reasons() const;
};

PerfVerdict judge_perf_run(const PerfRun& run, std::optional<double> min_bus_bw);

}  // namespace rankcheck
