#include "tests/fuzz/targets.h"

#include <unistd.h>

#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/split.hpp>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <utility>

#include "cases/case_file.h"
#include "cases/toml.h"
#include "core/csv.h"
#include "core/rank_pattern.h"
#include "io/npy.h"
#include "io/rank_file.h"
#include "io/safetensors.h"
#include "io/tensor_file.h"
#include "io/tensor_reader.h"
#include "job/selection.h"
#include "judge/table.h"
#include "perflog/log_parser.h"
#include "perflog/stored_runs.h"
#include "perflog/verdict.h"
#include "report/documents.h"
#include "report/printers.h"
#include "results/cases_csv.h"
#include "results/journal.h"
#include "results/perf_writer.h"
#include "results/record_json.h"

namespace rankcheck::fuzz {
namespace {

void require(bool holds, const std::string& rule) {
    if (!holds) throw std::logic_error(rule);
}

class SampleFile {
  public:
    SampleFile(const std::string& extension, const std::string& bytes)
        : path_(std::filesystem::temp_directory_path() / fmt::format("rankcheck-{}-sample{}", getpid(), extension)) {
        std::ofstream(path_, std::ios::binary) << bytes;
    }
    ~SampleFile() { unlink(path_.c_str()); }
    SampleFile(const SampleFile&) = delete;
    SampleFile& operator=(const SampleFile&) = delete;

    const std::string& path() const { return path_; }

  private:
    std::string path_;
};

void read_tensor(const std::string& name, size_t file_bytes, DType declared) {
    std::vector<Bytes> readings;
    for (const Access access : {Access::Random, Access::Sequential}) {
        const auto tensor = open_tensor(name, {.dtype = declared, .access = access});
        const int64_t count = elements(tensor->shape());
        require(std::cmp_less_equal(count * info(tensor->dtype()).bits, 8 * file_bytes), "more values than bytes");
        std::vector<double> values(count);
        const int64_t split = access == Access::Random ? 0 : count / 3;
        tensor->read(split, std::span(values).subspan(split));
        tensor->read(0, std::span(values).first(split));
        const auto bytes = std::as_bytes(std::span(values));
        readings.emplace_back(bytes.begin(), bytes.end());
    }
    require(readings[0] == readings[1], "reading in pieces gives other values");
}

Target npy_target() {
    const std::string plain = npy_header({2, 3, 2}, DType::Fp16) + std::string(24, '\x3C');
    return {"npy",
            {plain, boost::replace_all_copy(boost::replace_all_copy(plain, "False", " True"), "<f2", ">u2"),
             boost::replace_all_copy(plain, "<f2", "|V2"), npy_header({}, DType::Fp64) + std::string(8, '\0')},
            [](const std::string& bytes) { read_tensor(SampleFile(".npy", bytes).path(), bytes.size(), DType::Bf16); },
            "sample.npy"};
}

Target safetensors_target() {
    const std::string two = safetensors_header({{"a", {2, 2}, DType::Bf16}, {"b", {3}, DType::Fp8E8M0}});
    const std::string packed = R"({"__metadata__":{"k":"v"},"a":{"dtype":"F4","shape":[3,2],"data_offsets":[0,3]}})";
    return {"safetensors",
            {two + std::string(11, '\x7F'), static_cast<char>(packed.size()) + std::string(7, '\0') + packed + "abc"},
            [](const std::string& bytes) {
                read_tensor(SampleFile(".safetensors", bytes).path() + ":a", bytes.size(), DType::Fp8E4M3);
            },
            "sample.safetensors"};
}

// Input files are never opened: each is a raw file with the shape that was declared for it, if any.
Target case_file_target() {
    struct Zeros final : StoredTensor {
        explicit Zeros(Header header) : StoredTensor(std::move(header)) {}
        void read_inside(int64_t /*offset*/, std::span<double> /*values*/) const override {}
    };
    const auto open = [](const std::string& name, const TensorHints& hints) {
        return std::make_unique<Zeros>(StoredTensor::Header{name, hints.shape.value_or(Shape{8}),
                                                            hints.dtype.value_or(DType::Fp32), !hints.shape});
    };
    Names samples = {
        "[[case]]\nop = 'quant_allreduce'\n[case.inputs]\nx = {file = 'x{rank}.bin', dtype = 'half', shape = [2, "
        "4]}\n"};
    for (const Suite& suite : suites()) samples.emplace_back(suite.text);
    return {"cases", samples,
            [reader = TensorReader{open, [](const std::string&) { return 3; }}](const std::string& text) {
                for (const Case& each : parse_cases(text, "cases.toml")) {
                    require(Plan(each, reader, 3).footprint(2).host >= 0, "a size overflowed");
                }
            },
            "cases.toml:"};
}

Target thresholds_target() {
    return {"thresholds",
            {"[[limit]]\ndtype = 'bf16'\nop = 'cdist'\nformat = 'int8'\nrel_mae = 0.004\ncos_sim = 0.99\n"},
            [](const std::string& text) {
                ThresholdTable table;
                table.add(parse_toml(text, "limits.toml"), operator_names());
                for (const ThresholdTable::Entry& entry : table.entries()) {
                    require(entry.limit.mae > 0 && entry.limit.cos_sim < 1, "a limit that nothing can pass");
                }
            },
            "limits.toml:"};
}

// Type names, shapes, rank patterns and CSV refuse nothing, but what they give must survive a round trip.
Target words_target() {
    return {"words",
            {"torch.float8_e4m3fn", "(16, 1024)", "r{rank}/x_{rank:03d}.npy", "a,\"b\"\"c\"\r\n1,2\n"},
            [](const std::string& text) {
                const std::optional<DType> dtype = parse_dtype(text);
                require(!dtype || parse_dtype(name_of(*dtype)) == dtype, "a type's name changes it");
                const std::optional<Shape> shape = parse_shape(text);
                require(!shape || (elements(*shape) > 0 && parse_shape(to_string(*shape)) == shape), "a shape changes");
                require(!has_rank_place(text) || rank_in_name(text, name_for_rank(text, 107)) == 107, "a rank is lost");
                const std::vector<Names> rows = parse_csv(text);
                std::string written;
                for (const Names& row : rows) written += csv_line(row);
                require(parse_csv(written) == rows, "CSV rows change");
            },
            ""};
}

std::vector<PerfRun> runs_in_log(std::string_view bytes, size_t piece) {
    LogParser parser;
    LogReader reader(parser);
    for (size_t at = 0; at < bytes.size(); at += piece) reader.feed(bytes.substr(at, piece));
    reader.finish();
    return parser.finish();
}

std::string json_text(const PerfRun& run) {
    return perf_json(run).dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace);
}

void read_log(const std::string& bytes) {
    const std::vector<PerfRun> runs = runs_in_log(bytes, bytes.size());
    const std::vector<PerfRun> in_pieces = runs_in_log(bytes, 7);
    require(runs.size() == in_pieces.size(), "reading in pieces gives other runs");
    size_t rows = 0;
    for (size_t i = 0; i < runs.size(); ++i) {
        const std::string json = json_text(runs[i]);
        require(json == json_text(in_pieces[i]), "reading in pieces gives another run");
        const bool passes = judge_perf_run(runs[i], 1.0).code() == ExitCode::Pass;
        require(!passes || (!runs[i].rows.empty() && runs[i].failed_checks <= 0), "a run passes without a result");
        require(sweeps_from_json(json, "log.json")[0].run.rows.size() == runs[i].rows.size(), "the JSON loses rows");
        rows += runs[i].rows.size();
    }
    require(parse_csv(perf_csv(runs)).size() == rows + 1, "the table has other rows");
}

// No log is refused.
Target perflog_target() {
    const std::string current = R"(# nccl-tests version 2.19.2 nccl-headers=22800 nccl-library=22800
# Collective test starting: all_reduce_perf
# nThread 1 nGpus 1 minBytes 8 maxBytes 16 step: 2(factor) warmup iters: 1 iters: 20 validation: 1
# Using devices
#  Rank 0 Group 0 Pid 7 on h1 device 0 [0000:05:00] Card X
# size count type redop root time algbw busbw #wrong time algbw busbw #wrong
8 2 float sum -1h1:7:7 [0] NCCL INFO Connected
  20.00 0.20 0.20 0 1.2e+07 1e+06 0.20 N/A 2026-01-02 03:04:05
16 4 float sum -1 20.00 0.20 0.20 1.04858e+06 20.00 0.20 0.20 0 RING SIMPLE 32
# Out of bounds values : 1 FAILED
# Avg bus bandwidth : 0.2
 .. h1 pid 7: Test failure f.cu:20
)";
    const std::string old =
        "[1,0]<stdout>:# bytes N type root time algbw busbw res\r\n[1,0]<stdout>:4000 1000 int8 "
        "0[1,0]<stdout>: \x1B[1m2.000 2.00 2.00 1e+00*\r\n 1: Librccl path : /opt/dtk/librccl.so";
    const std::string copy = "# Using devices\n# Rank 0 Pid 7 on h1 device 0 [0x05] X\n";
    const std::string end = "4 1 half 9.00 0.00 0.00 0e+00 9.00 0.00 0.00 3e+02\n# Out of bounds values : 0 OK\n";
    return {"perflog", {current, old, copy + copy + end + end}, read_log, "no refusal"};
}

Target sweep_json_target() {
    const PerfRun run{"1.0", "reduce", {{0, "h1", "Card X"}}, {{8, 2, "float", "sum", 0, PerfHalf{2, 1, 1, 0}}}, 0};
    return {"sweeps",
            {json_text(run), "[" + json_text(run) + "]"},
            [](const std::string& text) {
                for (const StoredSweep& sweep : sweeps_from_json(text, "sweep.json")) {
                    require(!sweep.status.empty(), "a sweep has no status");
                }
            },
            "sweep.json"};
}

// The samples' names hold "<!>", which no printer writes by itself.
void print_reports(const Overview& overview, const RunResult& run) {
    const std::string xml = junit_xml(overview);
    for (const std::string& text : {xml, report_html(overview, run, {})}) {
        require(text.find("<!>") == std::string::npos, "a name became markup");
        require(std::none_of(text.begin(), text.end(), [](unsigned char c) { return c < ' ' && c != '\n'; }),
                "a control character");
    }
    const bool green = xml.find("<failure ") == std::string::npos && xml.find("<error ") == std::string::npos;
    require(!green || overview.verdict == Outcome::Pass, "junit.xml passes what the page does not");
}

// summary.json, results.csv and the journal, with zero bytes between them.
Target runs_target() {
    const RankResult wrong{{.rank = 1,
                            .verdict = {.reasons = {"<!>"}},
                            .worst = {{{0, 1}, 2, 1, 0.5}},
                            .map = {"<!>", "b", 2, 2, {"05", "31"}}}};
    const CaseResult result{.name = "a<!>",
                            .op = "cdist",
                            .dtype = "<!>",
                            .replay = "<!>",
                            .rows = {{{.verdict = {Status::Pass}}}, wrong},
                            .suspects = {{1, 0, "<!>", "<!>"}},
                            .late_ranks = {0}};
    const RunResult run{.info = {.command = "<!>", .places = {{"h<!>", "X<!>", "U<!>", 0}, {"h2"}}},
                        .cases = {result},
                        .planned_cases = 2,
                        .error = "<!>",
                        .exit_code = ExitCode::CouldNotRun,
                        .stuck = {{1, "h2", "b<!>", "<!>", "<!>"}},
                        .planned = {{"a<!>", "cdist"}, {"b<!>", "<!>"}}};
    RunResult killed = run;
    killed.exit_code.reset();
    killed.cases.clear();
    return {"runs",
            {record_json(run) + '\0' + csv_header() + csv_rows(run.info, result), record_json({}),
             record_json(killed) + '\0' + '\0' + journal_line(run, {0})},
            [](const std::string& text) {
                Names parts;
                boost::split(parts, text, [](char c) { return c == '\0'; });
                parts.resize(3);
                const RunResult read = parse_record({kSummaryFile, parts[0], parts[1], parts[2]}, "stored");
                const Overview overview = overview_of(read);
                require(overview.verdict != Outcome::Pass || read.cases.size() >= read.planned_cases,
                        "a cut run passes");
                print_reports(overview, read);
            },
            "stored"};
}

Target bench_target() {
    const std::string sample = R"({"status":"fail","error":"<!>","suspect_ranks":[0,1],"slow":[],"collective":"<!>",
"suspects":[{"rank":1,"link_from":0,"stage":"<!>","detail":"<!>"}],"use_device":["<!>","X"],
"pairs":[{"ranks":[0,1],"same_host":true,"bus_bw":1.5,"wrong":true}],"results":[{"size":8,"count":2,"type":"<!>",
"format":"<!>","speed_up":2,"out_of_place":{"time":2,"alg_bw":1,"bus_bw":1,"wrong":1}}]})";
    return {"bench",
            {sample},
            [](const std::string& text) {
                const RunResult read = parse_record({kBenchFile, text}, "stored");
                print_reports(overview_of(read), read);
            },
            "bench.json"};
}

}  // namespace

const std::vector<Target>& targets() {
    static const std::vector<Target> kTargets = {npy_target(),        safetensors_target(), case_file_target(),
                                                 thresholds_target(), words_target(),       perflog_target(),
                                                 sweep_json_target(), runs_target(),        bench_target()};
    return kTargets;
}

bool accepts(const Target& target, const std::string& bytes) {
    try {
        target.parse(bytes);
        return true;
    } catch (const Error& error) {
        const std::string message = error.what();
        require(error.code() == ExitCode::BadInput, "not refused as bad input: " + message);
        require(message.find(target.named) != std::string::npos, "the message does not name the file: " + message);
        return false;
    }
}

}  // namespace rankcheck::fuzz
