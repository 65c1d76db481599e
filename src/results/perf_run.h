// One sweep of a collective, whether `bench` ran it or a log of nccl-tests or rccl-tests tells of it.
#pragma once

#include <array>
#include <cstdint>
#include <map>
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

// What `-I 1` prints of the iterations' times, in microseconds.
struct IterationTimes {
    double min = 0;
    double max = 0;
    double p99 = 0;
    double cv_percent = 0;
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

    // From logs only.
    std::optional<double> error;  // the largest absolute difference, which was printed until `wrong` replaced it
    bool over_limit = false;      // the program calls this half a failure, without a count
    bool has_bus_bw = true;       // some ports print none, and bus_bw is then 0
    std::optional<IterationTimes> iterations;
};

struct PerfRow {
    int64_t size = 0;  // bytes
    std::optional<int64_t> count;
    std::string type;  // empty if a port prints none
    std::optional<std::string> redop;
    std::optional<int> root;
    std::optional<PerfHalf> out_of_place;
    std::optional<PerfHalf> in_place;

    // From `bench` of a quantized collective only.
    std::string format;
    std::string plain;               // the library's collective that it was timed beside; only printed
    std::optional<double> speed_up;  // over that
    std::optional<double> rel_l2;

    std::optional<double> tflops;  // of the mean rank, from `bench` of an operator that computes

    // From logs only.
    std::string timestamp;
    std::string algo;
    std::string proto;
    std::optional<int> channels;
};

struct PerfDevice {
    int rank = 0;
    std::string host;
    std::string name;

    // From logs only.
    std::optional<int> group;
    std::optional<int> pid;
    std::optional<int> index;  // on its host
    std::string bus_id;
};

// The first lines of some kind, and how many more there were.
struct KeptLines {
    Names lines;
    int64_t left_out = 0;

    bool empty() const { return lines.empty() && left_out == 0; }
};

struct PerfRun {
    std::string test_version;
    std::string collective;  // such as "all_reduce"; empty if the log does not say
    std::vector<PerfDevice> devices;
    std::vector<PerfRow> rows;

    // The footer.
    std::optional<int64_t> failed_checks;
    std::optional<double> avg_bus_bw;
    bool footer_failed = false;  // either of its lines says FAILED

    // From logs only.
    std::map<std::string, std::string> versions;  // of the libraries, such as "nccl" and "hip"
    std::map<std::string, int64_t> parameters;    // such as "nGpus"
    std::string library;                          // the path of NCCL or RCCL
    std::string transport;                        // in a log of `bench`
    bool cpu_time = false;                        // the times are the host's (`-C 1`)
    bool has_no_footer = false;                   // the port never prints one
    bool interleaved = false;                     // copies of the test printed at once, so a row may be another copy's
    KeptLines errors;
    KeptLines unread;  // they look like rows
    KeptLines notes;
};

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

}  // namespace rankcheck
