#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/join.hpp>
#include <cmath>
#include <numeric>

#include "bench/pattern.h"
#include "bench/sweep.h"
#include "bench/swept_operators.h"
#include "cli/command.h"
#include "report/printers.h"

namespace rankcheck::cli {
namespace {

constexpr int64_t kMiB = int64_t{1} << 20;
constexpr int64_t kMostRows = 1000000;

// nccl-tests' other flags, which job scripts often pass with the value that changes nothing.
struct Inert {
    const char* name;
    char letter;
    const char* value;
};
constexpr std::array<Inert, 7> kInert = {{{"blocking", 'z', "0"},
                                          {"cudagraph", 'G', "0"},
                                          {"parallel_init", 'p', "0"},
                                          {"run_cycles", 'N', "1"},
                                          {"report_cputime", 'C', "0"},
                                          {"local_register", 'R', "0"},
                                          {"report_timestamps", 'S', "0"}}};

// K, M and G are powers of 1024.
int64_t read_size(const Options& options, const std::string& flag, int64_t fallback) {
    if (!options.has(flag)) return fallback;
    const std::string text = options.text(flag);
    char* end = nullptr;
    double bytes = std::strtod(text.c_str(), &end);
    std::string unit = boost::to_lower_copy(std::string(end));
    if (const size_t power = unit.empty() ? std::string::npos : std::string_view("kmg").find(unit[0]);
        power != std::string::npos) {
        bytes = std::ldexp(bytes, 10 * static_cast<int>(power + 1));
        unit.erase(0, 1);
    }
    if (end == text.c_str() || !contains({"", "b", "ib"}, unit) || !(bytes >= 0 && bytes <= kMostElements)) {
        bad_input("--{} must be a size such as 8, 64K, 32M or 1G, not '{}'", flag, printable(text));
    }
    return static_cast<int64_t>(bytes);
}

void read_what(const Options& options, BenchOptions& bench) {
    options.expect_positional({"COLLECTIVE"});
    const std::string& typed = options.positional().front();
    Names names;
    for (const CollectiveType& type : collective_types()) {
        names.push_back(type.name);
        if (same_collective(type.name, typed)) bench.type = &type;
    }
    names = concatenated({names, swept_names()});
    const auto name =
        std::find_if(names.begin(), names.end(), [&](auto& each) { return same_collective(each, typed); });
    if (name == names.end()) bad_input("unknown collective '{}'; {}", printable(typed), suggest(typed, names));
    bench.name = *name;
}

void read_sizes(const Options& options, BenchOptions& bench) {
    bench.min_bytes = read_size(options, "minbytes", 32 * kMiB);
    bench.max_bytes = read_size(options, "maxbytes", 32 * kMiB);
    bench.step_bytes = read_size(options, "stepbytes", kMiB);
    bench.step_factor = options.integer("stepfactor", 1, 1, 1 << 16);
    if (bench.min_bytes > bench.max_bytes) {
        bad_input("the sizes run from -b {} down to -e {}; each is 32M unless it is given", bench.min_bytes,
                  bench.max_bytes);
    }
    if (bench.step_factor == 1 &&
        (bench.step_bytes == 0 || (bench.max_bytes - bench.min_bytes) / bench.step_bytes > kMostRows)) {
        bad_input("-i {} makes more than {} sizes; raise it, or pass -f 2", bench.step_bytes, kMostRows);
    }
}

std::vector<DType> read_dtypes(const Options& options, const BenchOptions& bench) {
    std::vector<DType> known =
        bench.type != nullptr ? bench_dtypes() : std::vector{DType::Fp16, DType::Fp32, DType::Bf16};
    const std::string typed = options.has("datatype") ? boost::to_lower_copy(options.text("datatype"))
                              : bench.type != nullptr ? "float"
                                                      : swept_operator(bench).default_type;
    if (typed == "all") return known;
    Names names;
    for (const DType each : known) {
        if (bench_name(each) == typed || parse_dtype(typed) == each) return {each};
        names.push_back(bench_name(each));
    }
    bad_input("-d: {} has no type '{}'; {}", bench.name, printable(typed), suggest(typed, names));
}

void read_kinds(const Options& options, BenchOptions& bench, int ranks) {
    bench.dtypes = read_dtypes(options, bench);
    Names ops = reduction_names();
    ops.emplace_back("all");
    const size_t op = options.choice("op", ops);
    if (bench.type == nullptr && swept_operator(bench).sums && op != 0) {
        bad_input("-o: {} only sums; for the mean, pass --set reduce=avg", bench.name);
    }
    bench.ops = {Reduction::Sum};
    if (bench.type != nullptr && bench.type->reduces) {
        bench.ops.clear();
        for (size_t each = 0; each + 1 < ops.size(); ++each) {
            if (each == op || op + 1 == ops.size()) bench.ops.push_back(static_cast<Reduction>(each));
        }
    }
    for (const DType dtype : bench.dtypes) {
        for (const Reduction each : bench.ops) {
            if (Pattern::fits(dtype, each, ranks)) continue;
            bad_input("an average of {} over {} ranks cannot be checked exactly; choose another type or op",
                      bench_name(dtype), ranks);
        }
    }
    const bool every_root = boost::to_lower_copy(options.text("root")) == "all" || options.text("root") == "-1";
    bench.roots = {every_root ? 0 : static_cast<int>(options.integer("root", 0, 0, ranks - 1))};
    if (!every_root || bench.type == nullptr || !bench.type->rooted) return;
    bench.roots.resize(ranks);
    std::iota(bench.roots.begin(), bench.roots.end(), 0);
}

void refuse_what_differs(const Options& options, int ranks) {
    const int64_t each = options.integer("ngpus", 1, 1, 1 << 10) * options.integer("nthreads", 1, 1, 1 << 10);
    if (each > 1) {
        Names words = {"mpirun", "-n", std::to_string(each * ranks)};
        for (size_t i = 0; i < options.command().size(); ++i) {
            const std::string& word = options.command()[i];
            const bool dropped = word.starts_with("-g") || word.starts_with("-t") || word.starts_with("--ngpus") ||
                                 word.starts_with("--nthreads");
            if (!dropped) words.push_back(word);
            if (contains({"-g", "-t", "--ngpus", "--nthreads"}, word)) ++i;
        }
        bad_input("each rank drives one GPU, so -g and -t must be 1; run: {}", shell_line(words));
    }
    for (const Inert& flag : kInert) {
        if (options.has(flag.name) && options.text(flag.name) != flag.value) {
            bad_input("-{} (--{}) of nccl-tests is taken only as {}", flag.letter, flag.name, flag.value);
        }
    }
    for (const char* variable : {"NCCL_TESTS_SPLIT", "NCCL_TESTS_SPLIT_MASK"}) {
        const char* value = std::getenv(variable);
        if (value != nullptr && *value != '\0' && std::string(value) != "0" && std::string(value) != "0x0") {
            bad_input("{} is set, but bench runs one group; unset it, or use --pairs", variable);
        }
    }
}

void read_floors(const Options& options, BenchOptions& bench, int ranks) {
    if (options.has("min-busbw")) bench.min_bus_bw = options.not_negative("min-busbw", 0);
    if (options.has("min-pair-busbw")) bench.min_pair_bus_bw = options.not_negative("min-pair-busbw", 0);
    if (const char* text = std::getenv("NCCL_TESTS_MIN_BW"); text != nullptr && *text != '\0') {
        char* end = nullptr;
        bench.min_average_bus_bw = 0.9 * std::strtod(text, &end);
        if (*end != '\0' || !(*bench.min_average_bus_bw >= 0)) {
            bad_input("NCCL_TESTS_MIN_BW must be a number, not '{}'", printable(text));
        }
    }
    bench.pairs = options.has("pairs") || bench.min_pair_bus_bw;
    if (bench.pairs && (bench.type == nullptr || ranks < 2)) {
        bad_input("--pairs needs at least 2 ranks and one of the nine collectives, such as sendrecv");
    }
}

BenchOptions read_bench_options(const Options& options, int ranks) {
    BenchOptions bench{.command = options.command()};
    read_what(options, bench);
    refuse_what_differs(options, ranks);
    read_sizes(options, bench);
    read_kinds(options, bench, ranks);
    read_floors(options, bench, ranks);
    bench.iterations = static_cast<int>(options.integer("iters", 20, 1, 1 << 26));
    bench.warm_ups = static_cast<int>(options.integer("warmup_iters", 1, 0, 1 << 26));
    bench.aggregated = static_cast<int>(options.integer("agg_iters", 1, 1, 1 << 16));
    bench.checks = static_cast<int>(options.integer("check", 1, 0, 1 << 26));
    bench.average = static_cast<BenchOptions::Average>(options.integer("average", 1, 0, 3));
    bench.settings = options.all("set");
    if (bench.type != nullptr && !bench.settings.empty()) {
        bad_input("--set is for the operators: {}", boost::join(swept_names(), ", "));
    }
    bench.machine = read_machine(options);
    bench.inject = boost::join(options.all("inject"), ",");
    bench.seed = read_seed(options);
    bench.out = options.text("out");
    return bench;
}

}  // namespace

Command bench_command() {
    Flags flags = {{"minbytes", "SIZE", "the first size (default 32M)", false, 'b'},
                   {"maxbytes", "SIZE", "the last size (default 32M)", false, 'e'},
                   {"stepbytes", "SIZE", "added to each size (default 1M)", false, 'i'},
                   {"stepfactor", "N", "multiplies each size instead", false, 'f'},
                   {"datatype", "TYPE|all", "float (default), half, bfloat16, int8, ...", false, 'd'},
                   {"op", "OP|all", "sum (default), prod, max, min, avg or mulsum", false, 'o'},
                   {"root", "RANK|all", "default 0", false, 'r'},
                   {"iters", "N", "timed iterations (default 20)", false, 'n'},
                   {"warmup_iters", "N", "untimed ones before them (default 1)", false, 'w'},
                   {"agg_iters", "N", "calls in each iteration (default 1)", false, 'm'},
                   {"check", "N", "checked calls (default 1)", false, 'c'},
                   {"average", "0|1|2|3", "time of rank 0, the mean (default), the least or the most", false, 'a'},
                   {"timeout", "SECONDS", "for each wait (default 600; 0 for none)", false, 'T'},
                   {"ngpus", "1", "each rank drives one GPU", false, 'g'},
                   {"nthreads", "1", "with one thread", false, 't'},
                   {"min-busbw", "GB/S", "fail if the largest size is slower"},
                   {"pairs", "", "also measure every pair of ranks, and name a slow rank or link"},
                   {"min-pair-busbw", "GB/S", "the same, and fail if a pair is slower"},
                   {"set", "KEY=VALUE", "a key of an operator, such as quant_allreduce", true},
                   {"inject", "FAULT[@RANK]", "bit-flip, link-bit-flip, output-bit-flip, slow, hang or crash", true},
                   {"out", "DIR", "write bench.json and bench.csv to a new or empty folder"}};
    flags = flags + backend_flags() + mpi_threads_flag() + seed_flag();
    for (const Inert& flag : kInert) {
        flags.push_back({flag.name, flag.value, "taken only with this value", false, flag.letter});
    }
    return {"bench",
            "COLLECTIVE",
            "sweep a collective's bandwidth and check its data, with nccl-tests' flags and layout",
            flags,
            Command::Mpi::Always,
            [](const Options& options, Control* control) {
                BenchOptions bench;
                control->together([&] { bench = read_bench_options(options, control->size()); });
                return run_bench(*control, bench, printers());
            },
            std::nullopt,
            [](const Options& options, const Incident& incident) {
                report_before_the_sweep({.command = options.command(), .out = options.text("out")}, incident,
                                        printers());
            }};
}

}  // namespace rankcheck::cli
