#include "tools/compare.h"

#include <algorithm>

#include "io/case_file.h"
#include "io/file.h"
#include "io/rank_file.h"
#include "io/tensor_file.h"
#include "run/assess.h"
#include "run/goldens.h"
#include "run/ledger.h"
#include "run/runner.h"

namespace rankcheck {
namespace {

RankFileHeader first_header(const std::string& folder) {
    if (!is_folder(folder)) {
        bad_input("{} is not a case folder; GOLDEN is a folder of rankR.h5 files that `golden` or `run` wrote",
                  printable(folder));
    }
    if (!exists(rank_file_path(folder, 0))) {
        const bool holds_cases = exists(folder + "/cases.toml") || exists(folder + "/summary.json");
        bad_input("{} has no rank0.h5{}", printable(folder), holds_cases ? "; name one of the case folders in it" : "");
    }
    return read_rank_header(folder, 0);
}

class ActualFiles {
  public:
    ActualFiles(const CompareOptions& options, int ranks) : options_(options), pattern_(options.actual) {
        if (is_folder(pattern_)) pattern_ += "/rank{rank}.h5:/actual/out";
        if (options.ranks && *options.ranks != ranks) {
            bad_input("--ranks is {}, but the goldens are for {}", *options.ranks, ranks);
        }
        const bool per_rank = pattern_.find("{rank}") != std::string::npos;
        if (ranks > 1 && !per_rank) {
            bad_input("the goldens are for {} ranks, so ACTUAL needs {{rank}} in its name, as in out_{{rank}}.npy",
                      ranks);
        }
        const std::string beyond = name(ranks).substr(0, name(ranks).rfind(":/"));
        if (per_rank && exists(beyond)) {
            bad_input("{} exists, but the goldens are for {} rank{}", printable(beyond), ranks, ranks == 1 ? "" : "s");
        }
    }

    std::vector<double> read(int rank, const Expectation& expectation) const {
        const std::unique_ptr<StoredTensor> file = open_tensor(name(rank), {options_.dtype});
        const Shape& shape = file->shape();
        if (shape != expectation.shape) {
            const bool reordered =
                std::is_permutation(shape.begin(), shape.end(), expectation.shape.begin(), expectation.shape.end());
            bad_input("{} has shape {}, but the golden has {} ({}){}", printable(file->name()), to_string(shape),
                      to_string(expectation.shape), join(expectation.axes, ", "),
                      reordered ? "; is it transposed?" : "");
        }
        const DTypeInfo& stored = info(file->dtype());
        const DTypeInfo& wanted = info(expectation.dtype);
        if (is_integer(file->dtype()) || stored.mantissa_bits < wanted.mantissa_bits || stored.max < wanted.max) {
            bad_input("{} is stored as {}, which cannot hold every {} value; save it as float32",
                      printable(file->name()), stored.name, wanted.name);
        }
        std::vector<double> values(expectation.exact.size());
        file->read(0, values);
        return values;
    }

  private:
    std::string name(int rank) const { return replace_all(pattern_, "{rank}", std::to_string(rank)); }

    const CompareOptions& options_;
    std::string pattern_;
};

// The stored case, reading the stored inputs in place of files that may be gone.
Plan stored_plan(const std::string& folder, const RankFileHeader& header) {
    Case stored = parse_cases(header.case_toml, rank_file_path(folder, 0)).front();
    for (Value& pattern : stored.inputs.items) pattern.text = folder + "/rank{rank}.h5:/inputs/" + pattern.key;
    return {stored, tensor_reader(), header.job_ranks};
}

}  // namespace

ExitCode compare(const CompareOptions& options) {
    const RankFileHeader header = first_header(options.golden);
    const ThresholdTable table = load_thresholds(options.thresholds);
    const ActualFiles actual_files(options, header.job_ranks);
    const Plan plan = stored_plan(options.golden, header);
    const RankFileHeader origin = is_folder(options.actual) ? read_rank_header(options.actual, 0) : header;
    if (origin.inputs_digest != header.inputs_digest) {
        bad_input("{} was run on other inputs than the goldens were made for; use the same case and seed",
                  printable(options.actual));
    }

    CaseResult result = result_for(plan, shell_line(options.command));
    for (int rank = 0; rank < header.job_ranks; ++rank) {
        const RankFileHeader own = read_rank_header(options.golden, rank);
        if (own.identity != header.identity || own.seed != header.seed) {
            bad_input("{} is from another case or seed than rank0.h5 beside it",
                      printable(rank_file_path(options.golden, rank)));
        }
        const Expectation expectation = read_expectation(options.golden, rank);
        const std::vector<double> actual = actual_files.read(rank, expectation);
        RankResult row = assess_output(expectation, actual,
                                       {options.gate, table.limit(header.op, expectation.dtype, header.format)}, rank);
        explain_with_case(row, expectation, actual, plan, plan.inputs(header.seed, rank));
        result.rows.push_back(std::move(row));
    }
    result.suspects = suspects_from_outputs(result, plan);

    RunInfo info = start_run_info(options.command);
    info.gate = gate_names()[static_cast<size_t>(options.gate)];
    info.seed = header.seed;
    info.places.resize(header.job_ranks);
    if (is_folder(options.actual)) info.inject = origin.inject;
    Ledger ledger(options.out, info, {header.name});
    ledger.add(std::move(result));
    return ledger.finish();
}

}  // namespace rankcheck
