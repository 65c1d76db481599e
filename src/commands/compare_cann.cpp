#include "commands/compare_cann.h"

#include <fmt/chrono.h>

#include <cmath>

#include "cases/case_file.h"
#include "check/case_check.h"
#include "commands/cann_folder.h"
#include "commands/dumps.h"
#include "core/csv.h"
#include "core/parallel.h"
#include "core/rank_pattern.h"
#include "io/array_file.h"
#include "io/file.h"
#include "io/tensor_reader.h"
#include "job/machine.h"
#include "ops/plan.h"
#include "report/printers.h"
#include "results/cases_csv.h"

namespace rankcheck {
namespace {

constexpr const char* kCannResults = "result.csv";
constexpr const char* kRankResults = "result_ranks.csv";

// As CANN's checker writes it: the time in UTC+8, labelled as UTC.
std::string cann_timestamp() {
    using namespace std::chrono;
    const auto now = system_clock::now() + hours(8);
    return fmt::format("{:%Y-%m-%d %H:%M:%S}.{:06}+00:00", fmt::gmtime(system_clock::to_time_t(now)),
                       duration_cast<microseconds>(now.time_since_epoch()).count() % 1000000);
}

// The metrics are those of the last rank that could be read, as in CANN's own rows.
void append_cann_row(const CaseResult& result, Gate gate) {
    Metrics last{.cos_sim = 0};
    for (const RankResult& row : result.rows) {
        if (!row.measured) continue;
        last = row.verdict.metrics;
        if (gate == Gate::Table) last.cos_sim = cann_cosine(last);
    }
    Names fields = {result.name};
    for (const double figure : {last.mae, last.max_ae, last.mse, last.rmse, last.cos_sim}) {
        fields.push_back(std::isnan(figure) ? "nan" : fmt::format("{:.6f}", figure));
    }
    fields.insert(fields.end(), {result.status() == Status::Pass ? "True" : "False", cann_timestamp()});
    std::string line = csv_line(fields);
    append_rows(kCannResults, "case_name,mae,max_ae,mse,rmse,cos_sim,is_pass,timestamp\r\n",
                line.insert(line.size() - 1, "\r"));
}

// The stretches do not depend on the number of threads, and so neither do the sums.
MetricSums sum_in_stretches(const StoredTensor& actual, const StoredTensor& golden) {
    constexpr int64_t kStretch = 1 << 18;
    std::vector<MetricSums> parts(ceil_div(elements(actual.shape()), kStretch));
    parallel_for(std::ssize(parts), [&](int64_t index) {
        const auto add = [&](std::span<double> values, std::span<double> right) {
            parts[index].add(values, right, right);
        };
        for_each_block(actual, golden, add, {index * kStretch, (index + 1) * kStretch});
    });
    MetricSums sums;
    for (const MetricSums& part : parts) sums.merge(part);
    return sums;
}

class CannChecker {
  public:
    explicit CannChecker(const CannOptions& options)
        : options_(options),
          folder_{options.root + "/" + CannFolder::name(options.case_name, options.bs, options.hidden)},
          limit_(ThresholdTable().limit("", options.dtype, "")) {}

    CaseResult check() const {
        CaseResult result{.name = options_.case_name,
                          .op = "quant_allreduce",
                          .dtype = name_of(options_.dtype),
                          .ranks = options_.ranks,
                          .replay = shell_line(options_.command),
                          .rows = std::vector<RankResult>(options_.ranks)};
        try {
            options_.gate == Gate::Table ? check_by_table(result) : check_by_bound(result);
        } catch (const Error& error) {
            for (int rank = 0; rank < options_.ranks; ++rank) result.rows[rank] = unreadable(rank, error);
        }
        return result;
    }

    std::string note() const {
        const std::string extra = folder_.file(name_for_rank(CannFolder::kActual, options_.ranks));
        return (options_.gate == Gate::Table ? "CANN's rule decides: " + limit_.text()
                                             : "the golden was computed from the inputs, in fp64") +
               (exists(extra) ? fmt::format("; {} is beyond RANKS, and was not checked", printable(extra)) : "");
    }

  private:
    static RankResult unreadable(int rank, const Error& error) {
        return {{.rank = rank, .verdict = {.reasons = {error.what()}}, .measured = false}};
    }

    std::unique_ptr<StoredTensor> open(const char* pattern, int rank) const {
        return open_raw(
            std::make_unique<InputFile>(folder_.file(name_for_rank(pattern, rank)), Access::Sequential),
            {.dtype = options_.dtype, .shape = Shape{options_.bs, options_.hidden}, .access = Access::Sequential});
    }

    // A rank that cannot be read fails, and the others are still judged.
    void for_each_rank(CaseResult& result, const std::function<RankResult(int)>& judge_rank) const {
        for (int rank = 0; rank < options_.ranks; ++rank) {
            try {
                result.rows[rank] = judge_rank(rank);
            } catch (const Error& error) {
                result.rows[rank] = unreadable(rank, error);
            }
        }
    }

    void check_by_table(CaseResult& result) const {
        for_each_rank(result, [&](int rank) {
            const MetricSums sums =
                sum_in_stretches(*open(CannFolder::kActual, rank), *open(CannFolder::kGolden, rank));
            RankResult row{{.rank = rank, .bounded = false}};
            Verdict& verdict = row.verdict;
            verdict.metrics = sums.metrics();
            // In CANN's checker, infinity less infinity is NaN.
            if (sums.matching_infinities() > 0) {
                verdict.metrics = {NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN};
                verdict.reasons.emplace_back(
                    "the output and the golden are both infinite in places, which CANN's rule fails");
            }
            row.rule_ratio = limit_.ratio(verdict.metrics);
            verdict.table_pass = limit_.passes(verdict.metrics);
            verdict.status = verdict.table_pass ? Status::Pass : Status::Fail;
            if (!verdict.table_pass) verdict.reasons.push_back(limit_.objection(verdict.metrics));
            if (verdict.table_pass && verdict.metrics.cos_sim <= limit_.cos_sim && !sums.reference_is_zero()) {
                fmt::print(stderr,
                           "warning: rank {} passes only because its values vanish; check it with --gate bound\n",
                           rank);
            }
            return row;
        });
        result.suspects = failing_minority(result);
    }

    Plan plan_from_folder() const {
        const std::string stored = folder_.file(CannFolder::kCase);
        const Value given{.origin = "compare-cann"};
        Case source =
            exists(stored) ? parse_cases(read_text(stored), stored).front() : Case{.keys = given, .arithmetic = given};
        source.name = options_.case_name;
        source.op = "quant_allreduce";
        const auto set = [&](Value& table, const std::string& key, Value value) {
            if (value.origin.empty()) value.origin = given.origin;
            table.set(key, std::move(value));
        };
        for (const Value& key : options_.keys.items) set(source.keys, key.key, key);
        for (const Value& key : options_.arithmetic.items) set(source.arithmetic, key.key, key);
        const Value* format = source.keys.find("format");
        if (format == nullptr) {
            bad_input(
                "the input files do not say of which type they are; pass --set format=int8, fp8_e4m3, fp8_e5m2 or "
                "hifloat8");
        }
        const std::optional<DType> codes = parse_dtype(format->text);
        if ((codes == DType::Fp8E4M3 || codes == DType::Fp8E5M2) && source.keys.find("scale_type") == nullptr) {
            bad_input("fp32 and e8m0 scales make files of the same size; pass --set scale_type=fp32 or e8m0");
        }
        set(source.keys, "dtype", Value::of_text(name_of(options_.dtype)));
        set(source.keys, "bs", Value::of_integer(options_.bs));
        set(source.keys, "hidden", Value::of_integer(options_.hidden));
        set(source.keys, "ranks", Value::of_integer(options_.ranks));
        set(source.inputs, "x", Value::of_text(folder_.file(CannFolder::kCodes)));
        set(source.inputs, "scales", Value::of_text(folder_.file(CannFolder::kScales)));
        return {std::move(source), tensor_reader(), options_.ranks};
    }

    void check_by_bound(CaseResult& result) const {
        const Plan plan = plan_from_folder();
        const auto bytes = static_cast<double>(plan.footprint(0).host);
        require_host_memory(plan, bytes, bytes, 1);
        for (int rank = 0; rank < options_.ranks; ++rank) plan.check_inputs(rank);
        const Inputs inputs = plan.inputs(0, 0);
        const Expectations golden = plan.expect(inputs, 0);
        const OutputSpec output = plan.outputs(0).front();
        for_each_rank(result, [&](int rank) {
            OutputValues actual;
            actual[output.name] = read_output(*open(CannFolder::kActual, rank), output, {});
            return RankResult{check_rank(plan, inputs, rank, golden, actual, {options_.gate}).front()};
        });
        result.format = plan.format();
        result.suspects = suspects_from_outputs(failures_in(result.rows), plan);
    }

    const CannOptions& options_;
    CannFolder folder_;
    TableLimit limit_;
};

}  // namespace

DType parse_cann_type(const std::string& name) {
    const std::optional<DType> dtype = parse_dtype(name);
    if (dtype && ThresholdTable().has_row(*dtype)) return *dtype;
    bad_input("TYPE '{}' is not one of CANN's; {}", printable(name),
              suggest(name, {"int32_t", "int8_t", "float16_t", "float32_t", "bfloat16_t", "fp8_e5m2_t", "fp8_e8m0_t"}));
}

ExitCode compare_cann(const CannOptions& options) {
    const CannChecker checker(options);
    RunResult run{.info = start_run_info(options.command), .cases = {checker.check()}, .planned_cases = 1};
    CaseResult& result = run.cases.front();
    result.job_id = run.info.job_id;
    result.count_round();
    run.info.gate = gate_names()[static_cast<size_t>(options.gate)];
    run.info.note = checker.note();
    run.info.places.resize(options.ranks);

    const size_t width = std::max<size_t>(4, printable(result.name).size());
    fmt::print("{}{}", terminal_header(run.info, width), terminal_rows(result, width));
    append_cann_row(result, options.gate);
    append_rows(kRankResults, csv_header(), csv_rows(run.info, result));
    run.exit_code = result.status() == Status::Pass ? ExitCode::Pass : ExitCode::Wrong;
    fmt::print("{}", terminal_ending(run, fmt::format("{} and {}", kCannResults, kRankResults)));
    return *run.exit_code;
}

}  // namespace rankcheck
