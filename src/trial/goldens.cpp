#include "trial/goldens.h"

#include <sstream>

#include "cases/case_file.h"
#include "core/digest.h"
#include "io/file.h"

namespace rankcheck {
namespace {

// Generated inputs of one shape differ from their start or not at all.
int64_t digested_length(const Plan& plan, const InputSpec& spec) {
    return std::min(elements(spec.shape), plan.stores_input(spec.name) ? kMostElements : int64_t{1} << 16);
}

uint64_t digest_of(const Plan& plan, const std::vector<HostInput>& inputs) {
    uint64_t result = 0;
    for (const auto& [spec, values] : inputs) {
        if (!plan.stores_input(spec.name)) result = digest(to_string(spec.shape)) ^ result;
        result = digest(std::as_bytes(std::span(values).first(digested_length(plan, spec))), result);
    }
    return result;
}

// The first line of `text` that `other` lacks.
std::string line_not_in(const std::string& text, const std::string& other) {
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) {
        if (("\n" + other).find("\n" + line + "\n") == std::string::npos) return printable(line);
    }
    return "no such key";
}

}  // namespace

RankFileHeader header_for(const Plan& plan, uint64_t seed, int job_rank, const std::vector<HostInput>& inputs) {
    return {.name = plan.name(),
            .op = plan.type().name,
            .dtype = plan.dtype(),
            .format = plan.format(),
            .case_toml = case_file_text(plan.source(), plan.identity()),
            .identity = plan.identity(),
            .seed = seed,
            .inputs_digest = digest_of(plan, inputs),
            .rank = job_rank,
            .ranks = plan.ranks(),
            .job_ranks = plan.job_ranks()};
}

std::vector<HostInput> inputs_for_file(const Plan& plan, const Inputs& inputs, int rank) {
    std::vector<HostInput> result;
    for (const InputSpec& spec : inputs.specs(rank)) {
        const bool whole = plan.stores_input(spec.name);
        result.push_back(
            {spec, whole ? inputs.whole(spec.name, rank) : std::vector<float>(digested_length(plan, spec))});
        if (!whole) inputs.read(spec.name, rank, 0, result.back().values);
    }
    return result;
}

void write_inputs(Hdf5File& file, const Plan& plan, const std::vector<HostInput>& inputs) {
    for (const auto& [spec, values] : inputs) {
        if (plan.stores_input(spec.name)) file.write("/inputs/" + spec.name, spec.shape, spec.dtype, values);
    }
}

void require_same_case(const std::string& case_folder, const Plan& plan, uint64_t seed, int job_rank,
                       const std::vector<HostInput>* inputs) {
    const auto refuse = [&](const std::string& why) {
        bad_input("--goldens: {} {}; write them again with `rankcheck golden`", printable(case_folder), why);
    };
    if (!is_folder(case_folder)) refuse("does not exist, so " + plan.source().subject() + " has no goldens");
    const bool stored = exists(rank_file_path(case_folder, job_rank));
    if (!stored) refuse(fmt::format("has no golden for rank {} of {}", job_rank, plan.job_ranks()));
    const RankFileHeader header = read_rank_header(case_folder, job_rank);
    if (header.identity != plan.identity()) {
        refuse(fmt::format("was made for another case: it has {} where this one has {}",
                           line_not_in(header.identity, plan.identity()),
                           line_not_in(plan.identity(), header.identity)));
    }
    if (header.seed != seed) refuse(fmt::format("was made with seed {}, not {}", header.seed, seed));
    if (inputs != nullptr && header.inputs_digest != digest_of(plan, *inputs)) {
        refuse(fmt::format("was made from other inputs than rank {} has now", job_rank));
    }
}

}  // namespace rankcheck
