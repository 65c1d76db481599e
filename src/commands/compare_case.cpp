#include <boost/algorithm/string/join.hpp>

#include "cases/case_file.h"
#include "cases/saved_case.h"
#include "cases/toml.h"
#include "check/case_check.h"
#include "commands/named_outputs.h"
#include "io/file.h"
#include "io/rank_file.h"
#include "io/tensor_reader.h"
#include "io/thresholds_file.h"
#include "job/case_recorder.h"
#include "job/machine.h"
#include "ops/plan.h"
#include "report/printers.h"
#include "results/case_result.h"

namespace rankcheck {
namespace {

RankFileHeader first_header(const std::string& folder) {
    if (!exists(rank_file_path(folder, 0))) {
        const bool holds_cases = exists(folder + "/cases.toml") || exists(folder + "/summary.json");
        bad_input("{} has no rank0.h5; {}", printable(folder),
                  holds_cases ? "name one of the case folders in it"
                              : "GOLDEN is a case folder that `golden` or `run` wrote, or a file");
    }
    return read_rank_header(folder, 0);
}

// The stored case, reading the stored inputs in place of files that may be gone.
Plan stored_plan(const std::string& folder, const RankFileHeader& header) {
    Case stored = parse_cases(header.case_toml, rank_file_path(folder, 0)).front();
    for (Value& input : stored.inputs.items) {
        input.text = folder + "/rank{rank}.h5:/inputs/" + input.key;
        input.items.clear();
    }
    return {stored, tensor_reader(), header.job_ranks};
}

// A case, and where its goldens come from.
struct Reference {
    Plan plan;
    uint64_t seed;
    std::optional<RankFileHeader> header;  // empty if the goldens are computed

    Expectations golden(const std::string& folder, int rank) const {
        if (!header) return computed(rank);
        const RankFileHeader own = read_rank_header(folder, rank);
        if (own.identity != header->identity || own.seed != seed) {
            bad_input("{} is from another case or seed than rank0.h5 beside it",
                      printable(rank_file_path(folder, rank)));
        }
        return own.has_golden ? read_golden(folder, rank, plan.outputs(rank)) : computed(rank);
    }

    Expectations computed(int rank) const {
        const auto bytes = static_cast<double>(plan.footprint(rank).host);
        require_host_memory(plan, bytes, bytes, 1);
        return plan.expect(plan.inputs(seed, rank), rank % plan.ranks());
    }
};

std::string path_in(const std::string& folder, std::string_view file) {
    return fmt::format("{}/{}", folder, file);
}

Reference saved_reference(const std::string& folder) {
    const std::string case_path = path_in(folder, saved_case::kCase);
    const std::string seed_path = path_in(folder, saved_case::kSeed);
    const std::vector<Case> cases = parse_cases(read_text(case_path), case_path);
    if (cases.size() > 1) {
        bad_input("{} holds {} cases, but the outputs are of one", printable(case_path), cases.size());
    }
    Keys seed(parse_toml(read_text(seed_path), seed_path), "saved case");
    seed.refuse_unknown({"seed"});
    Plan plan(cases.front(), tensor_reader(), std::nullopt);
    for (int rank = 0; rank < plan.ranks(); ++rank) {
        const auto bytes = static_cast<double>(plan.footprint(rank).host);
        require_host_memory(plan, bytes, bytes, 1);
        plan.check_inputs(rank);
    }
    return {std::move(plan), static_cast<uint64_t>(seed.integer("seed", 1, 0, INT64_MAX))};
}

Reference reference_in(const std::string& folder) {
    if (is_saved_case(folder)) return saved_reference(folder);
    const RankFileHeader header = first_header(folder);
    return {stored_plan(folder, header), header.seed, header};
}

// The fault that the runs were given, if any.
std::string check_run_folders(const Names& folders, const Reference& reference) {
    std::string inject;
    for (const std::string& folder : folders) {
        const RankFileHeader origin = read_rank_header(folder, 0);
        if (!reference.header) bad_input("{} is a run, which needs goldens from `golden` or `run`", printable(folder));
        if (origin.inputs_digest != reference.header->inputs_digest) {
            bad_input("{} was run on other inputs than the goldens were made for; use the same keys and seed",
                      printable(folder));
        }
        if (inject.empty()) inject = origin.inject;
    }
    return inject;
}

}  // namespace

bool is_saved_case(const std::string& folder) {
    return exists(path_in(folder, saved_case::kSeed));
}

ExitCode compare_with_case(CompareOptions options) {
    const Reference reference = reference_in(options.golden);
    const Plan& plan = reference.plan;
    const ThresholdTable table = load_thresholds(options.thresholds);
    if (options.ranks && *options.ranks != plan.job_ranks()) {
        bad_input("--ranks is {}, but the goldens are for {}", *options.ranks, plan.job_ranks());
    }
    warn_of_unused_limits(table, std::span(&plan, 1));
    if (options.actual.empty()) options.actual = {options.golden};
    if (is_saved_case(options.actual[0])) options.actual[0] = path_in(options.actual[0], saved_case::kOutputs);
    const NamedOutputs actual = find_outputs(plan, options);
    const std::string inject = check_run_folders(actual.run_folders, reference);

    Expectations golden;
    const auto golden_of = [&](int rank) -> const Expectations& {
        if (!(reference.header && reference.header->has_golden) && plan.type().same_on_all_ranks &&
            rank % plan.ranks() > 0) {
            return golden;
        }
        golden.clear();  // so that only one rank's is in memory
        return golden = reference.golden(options.golden, rank);
    };
    const auto open = [&](const OutputSpec& output, int rank) {
        return actual.dumps.contains(output.name) ? actual.dumps.at(output.name).open(rank) : nullptr;
    };
    const Gate gate = options.gate.value_or(Gate::Bound);
    CaseVerdict verdict = check_case(plan, reference.seed, golden_of, open, {gate, table, options.tolerance});
    CaseResult result = result_for(plan, shell_line(options.command));
    for (Assessment& row : verdict.rows) result.rows.push_back({std::move(row)});
    result.suspects = std::move(verdict.suspects);

    RunInfo info = start_cases_info(options.command);
    info.gate = options.tolerance ? "tolerance" : gate_names()[static_cast<size_t>(gate)];
    info.tolerance = options.tolerance;
    if (options.tolerance) {
        info.note =
            "in place of the derived limits, every element with a golden is held to " + options.tolerance->text();
    }
    info.seed = reference.seed;
    info.places.resize(plan.job_ranks());
    info.inject = inject;
    return record_one_case(options.out, info, std::move(result), printers());
}

}  // namespace rankcheck
