// One sweep of a collective, whether `bench` ran it or a log of nccl-tests or rccl-tests tells of it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/text.h"

namespace rankcheck {

// A rank's times for one call, in microseconds.
struct RankTimes {
    double mean = 0;
    double min = 0;
    double p50 = 0;
    double p99 = 0;
    double max = 0;
};

// The first wrong element of a rank.
struct WrongData {
    int rank = 0;
    int64_t count = 0;
    int64_t index = 0;
    double actual = 0;
    double expected = 0;
};

// Out of place, or in place.
struct PerfHalf {
    double time = 0;    // microseconds
    double alg_bw = 0;  // GB/s
    double bus_bw = 0;
    std::optional<int64_t> wrong;  // elements, over all ranks; empty if they were not counted

    // From `bench` only.
    std::vector<RankTimes> rank_times;
    std::vector<WrongData> wrong_data;
};

struct PerfRow {
    int64_t size = 0;  // bytes
    int64_t count = 0;
    std::string type;
    std::optional<std::string> redop;
    std::optional<int> root;
    std::optional<PerfHalf> out_of_place;
    std::optional<PerfHalf> in_place;

    // From `bench quant_allreduce` only.
    std::string format;
    std::optional<double> speed_up;  // over the plain all-reduce
    std::optional<double> rel_l2;
};

struct PerfDevice {
    int rank = 0;
    std::string host;
    std::string name;
};

struct PerfRun {
    std::string test_version;
    std::string collective;  // such as "all_reduce"; empty if the log does not say
    std::vector<PerfDevice> devices;
    std::vector<PerfRow> rows;

    // The footer.
    std::optional<int64_t> failed_checks;
    std::optional<double> avg_bus_bw;
};

}  // namespace rankcheck
