#include "trial/goldens.h"

#include <sstream>

#include "cases/case_file.h"
#include "core/digest.h"
#include "core/huge_pages.h"
#include "io/file.h"

namespace rankcheck {
namespace {

// A stored input with more values is read twice, a slab at a time, so that it never lies in memory.
constexpr int64_t kMostHeldValues = int64_t{1} << 25;

bool is_digested_whole(const Plan& plan, const InputSpec& spec) {
    return !plan.op().has_bulky_inputs() || plan.stores_input(spec.name);
}

// Generated inputs of one shape differ from their start or not at all.
int64_t digested_length(const Plan& plan, const InputSpec& spec) {
    if (spec.derive && !plan.stores_input(spec.name)) return 0;
    return std::min(elements(spec.shape), is_digested_whole(plan, spec) ? kMostElements : int64_t{1} << 16);
}

uint64_t digest_of(const Plan& plan, const std::vector<HostInput>& inputs) {
    uint64_t result = 0;
    for (const HostInput& input : inputs) {
        // No golden depends on a derived input, and another processor may round one the other way.
        if (input.spec.derive) continue;
        const bool whole = is_digested_whole(plan, input.spec);
        if (!whole) result = digest(to_string(input.spec.shape)) ^ result;
        RunningDigest running(result);
        const auto add = [&](Range /*rows*/, std::span<const float> values) { running.add(std::as_bytes(values)); };
        std::vector<float> start(whole ? 0 : digested_length(plan, input.spec));
        input.read ? input.read(0, start) : void(std::copy_n(input.values.begin(), start.size(), start.begin()));
        whole ? input.for_slabs(add) : add({}, start);
        result = running.value();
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
        HostInput& input = result.emplace_back(HostInput{spec});
        const int64_t count = digested_length(plan, spec);
        if (count > kMostHeldValues) {
            input.read = std::bind_front(&Inputs::read_many, &inputs, spec.name, rank);
            continue;
        }
        resize_in_huge_pages(input.values, count);
        if (count > 0) inputs.read_many(spec.name, rank, 0, input.values);
    }
    return result;
}

void write_inputs(Hdf5File& file, const Plan& plan, const std::vector<HostInput>& inputs) {
    for (const HostInput& input : inputs) {
        const InputSpec& spec = input.spec;
        if (!plan.stores_input(spec.name)) continue;
        const std::string dataset = "/inputs/" + spec.name;
        file.reserve(dataset, spec.shape, spec.dtype);
        input.for_slabs([&](Range rows, std::span<const float> values) { file.write_rows(dataset, rows, values); });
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
    if (!header.has_golden) refuse("has none, since its case had store = \"least\"");
    if (header.seed != seed) refuse(fmt::format("was made with seed {}, not {}", header.seed, seed));
    if (inputs != nullptr && header.inputs_digest != digest_of(plan, *inputs)) {
        refuse(fmt::format("was made from other inputs than rank {} has now", job_rank));
    }
}

}  // namespace rankcheck
