#include "ops/collective_goldens.h"

#include "core/convert.h"
#include "golden/plain_sum.h"

namespace rankcheck {

CollectiveGoldens::CollectiveGoldens(CollectiveShape shape, const Inputs& inputs, int rank,
                                     const golden::Arithmetic& arithmetic)
    : shape_(std::move(shape)), inputs_(inputs), first_row_(shape_.output_rows(rank).begin), arithmetic_(arithmetic) {}

Expectations CollectiveGoldens::expect(Range rows, Part part) {
    rows = {first_row_ + rows.begin, first_row_ + rows.end};
    Expectation result =
        shape_.kind == CollectiveShape::Kind::AllGather ? gathered(part_of(rows, part)) : sum(rows, part);
    result.shape = {rows.size(), shape_.hidden};
    return Expectations(std::move(result));
}

std::vector<double> CollectiveGoldens::contribution(Range rows, int rank) {
    if (shape_.kind == CollectiveShape::Kind::AllGather) return {};
    std::vector<double> own =
        golden::allreduce(problem_of({rank, rank + 1}, {first_row_ + rows.begin, first_row_ + rows.end})).reference();
    for (double& value : own) value /= shape_.mean ? shape_.ranks : 1;
    return own;
}

int CollectiveGoldens::source_of(Range rows) const {
    for (int rank = 0; shape_.kind == CollectiveShape::Kind::AllGather && rank < shape_.ranks; ++rank) {
        if (shape_.shares[rank].holds(rows.begin) && shape_.shares[rank].holds(rows.end - 1)) return rank;
    }
    return -1;
}

golden::RankReader CollectiveGoldens::reader(const char* name, int first_rank) const {
    return [&inputs = inputs_, first_rank, name](int rank, int64_t offset, std::span<float> values) {
        inputs.read(name, first_rank + rank, offset, values);
    };
}

float CollectiveGoldens::amax_of(int rank) {
    const bool shared = shape_.codec.rule.scope == ScaleRule::Scope::Ranks;
    const auto [entry, is_new] = amaxes_.try_emplace(shared ? 0 : rank, 0);
    for (int each = shared ? 0 : rank; is_new && each < (shared ? shape_.ranks : rank + 1); ++each) {
        const int64_t count = shape_.input_rows(each).size() * shape_.hidden;
        entry->second = std::max(entry->second, golden::largest_magnitude(reader("x", 0), each, count));
    }
    return entry->second;
}

golden::AllReduceProblem CollectiveGoldens::problem_of(Range ranks, Range rows) {
    const kernels::Groups groups = shape_.groups();
    const auto first = static_cast<int>(ranks.begin);
    golden::AllReduceProblem problem{
        .ranks = static_cast<int>(ranks.size()),
        .rows = shape_.input_rows(first).size(),
        .hidden = shape_.hidden,
        .group = groups.layout.group,
        .dtype = shape_.dtype,
        .arithmetic = arithmetic_,
        .x = reader("x", first),
        .groups = Range{rows.begin * groups.layout.per_row(), rows.end * groups.layout.per_row()}};
    if (shape_.prequantized) problem.scales = reader("scales", first);
    if (shape_.quantizes()) problem.quantizer = {groups.format, groups.scale_type, arithmetic_.reciprocal, groups.rule};
    for (int rank = first; groups.needs_amax() && rank < ranks.end; ++rank) problem.amax.push_back(amax_of(rank));
    return problem;
}

// Each takes a pass over its whole chunk, so only those of the wanted groups are found.
void CollectiveGoldens::find_chunk_amaxes(golden::AllReduceProblem& problem) {
    const bool shared = shape_.codec.rule.scope == ScaleRule::Scope::Ranks;
    golden::Enclosure largest;
    problem.chunk_amax.resize(shape_.ranks);
    for (int chunk = 0; chunk < shape_.ranks; ++chunk) {
        const kernels::Groups own = shape_.share(chunk);
        if (!shared && (own.first >= problem.groups->end || own.first + own.count <= problem.groups->begin)) continue;
        if (!chunk_amaxes_.contains(chunk)) chunk_amaxes_[chunk] = golden::largest_sum_in_chunk(problem, chunk);
        largest.raise_to(problem.chunk_amax[chunk] = chunk_amaxes_[chunk]);
    }
    if (shared) std::ranges::fill(problem.chunk_amax, largest);
}

Expectation CollectiveGoldens::sum(Range rows, Part part) {
    if (const DType format = shape_.codec.format; size_of(format) == 2) {
        return golden::plain_sum(
            {shape_.ranks, shape_.hidden, part_of(rows, part), shape_.dtype, format, shape_.mean, reader("x", 0)});
    }
    golden::AllReduceProblem problem = problem_of({0, shape_.ranks}, rows);
    problem.algorithm = shape_.algorithm;
    problem.mean = shape_.mean;
    problem.groups = part_of(*problem.groups, part);
    if (!problem.amax.empty() && shape_.algorithm == golden::Algorithm::TwoShot) find_chunk_amaxes(problem);
    return golden::allreduce(problem);
}

Expectation CollectiveGoldens::gathered(Range rows) {
    Expectation all = golden::allreduce(problem_of({0, 1}, {}));
    for (int rank = 0; rank < shape_.ranks; ++rank) {
        const Range share = shape_.shares[rank];
        const Range own{std::max(rows.begin, share.begin) - share.begin, std::min(rows.end, share.end) - share.begin};
        if (own.begin >= own.end) continue;
        Expectation next = golden::allreduce(problem_of({rank, rank + 1}, own));
        all.append(next);
    }
    if (!shape_.codec.is_plain()) return all;
    // Plain values only move, once they have their format.
    all.model.resize(all.exact.size());
    round_array(shape_.codec.format, all.exact, all.model);
    std::ranges::transform(all.model, all.bound.begin(),
                           [](double value) { return std::isfinite(value) ? 0 : HUGE_VAL; });
    std::tie(all.block_name, all.block_length) = std::pair("", 0);
    return all;
}

}  // namespace rankcheck
