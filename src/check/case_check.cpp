#include "check/case_check.h"

#include <algorithm>
#include <bit>
#include <boost/algorithm/string/join.hpp>

#include "check/agreement.h"
#include "core/huge_pages.h"

namespace rankcheck {

namespace {

std::vector<Suspect> suspects_in_group(const Failures& group, const Plan& plan) {
    std::vector<Suspect> suspects;
    std::vector<int> failed;
    for (const auto& [rank, diagnosis] : group) failed.push_back(rank);
    if (!plan.type().communicates || plan.ranks() == 1) {
        for (const int rank : failed) suspects.push_back(lone_suspect(rank, plan));
    } else if (plan.type().same_on_all_ranks) {
        suspects = blame_minority(failed, plan.ranks(), "output",
                                  fmt::format("its {} is wrong, while most ranks have the right one",
                                              plan.type().gathers ? "output" : "sum"));
    }
    if (!suspects.empty()) return suspects;
    for (const auto& [rank, diagnosis] : group) {
        // Rows that are right on the rank they came from may have been spoiled on the way, or on arrival.
        if (plan.type().gathers && std::ranges::count(failed, diagnosis.rank) == 0) continue;
        if (diagnosis.rank >= 0 && (suspects.empty() || suspects.back().rank != diagnosis.rank)) {
            suspects.push_back({diagnosis.rank, -1, "contribution", diagnosis.text});
        }
    }
    return suspects;
}

// A search for causes reads every rank's inputs, so only the first failing ranks of a group get one.
constexpr int kMostRanksSearched = 3;

// The elements of a first output that differ among the ranks of a group.
class DifferingElements {
  public:
    void add(const std::vector<double>& values) {
        if (first_.empty()) {
            first_ = values;
            differs_.resize(values.size());
        }
        for (size_t i = 0; i < values.size(); ++i) {
            if (std::bit_cast<uint64_t>(values[i]) != std::bit_cast<uint64_t>(first_[i])) differs_[i] = true;
        }
    }

    // Where a rank has failed anyway, that the ranks differ says nothing more.
    void note_in(std::span<Assessment> rows, const Plan& plan) const {
        std::vector<uint64_t> digests;
        for (const Assessment& row : rows) {
            if (row.verdict.status == Status::Fail) return;
            if (row.output == rows[0].output) digests.push_back(row.digest.value_or(0));
        }
        const Disagreement disagreement(digests, rows[0].rank);
        const int64_t count = std::ranges::count(differs_, true);
        for (Assessment& row : rows) {
            if (row.output == rows[0].output) disagreement.note(row, count, std::ssize(differs_), plan.same_bits());
        }
    }

  private:
    std::vector<double> first_;
    std::vector<bool> differs_;
};

}  // namespace

Status CaseVerdict::status() const {
    Status worst = Status::Pass;
    for (const Assessment& row : rows) worst = std::max(worst, row.verdict.status);
    return worst;
}

std::vector<double> read_output(const StoredTensor& tensor, const OutputSpec& output, const Names& axes) {
    if (const std::string why = tensor.misfit(output.shape, "the golden has", boost::join(axes, ", ")); !why.empty()) {
        bad_input("{}", why);
    }
    const DTypeInfo& stored = info(tensor.dtype());
    const DTypeInfo& wanted = info(output.dtype);
    if (is_integer(tensor.dtype()) || stored.mantissa_bits < wanted.mantissa_bits || stored.max < wanted.max) {
        const bool bits = stored.bits == 16 && is_integer(tensor.dtype()) && output.dtype == DType::Bf16;
        bad_input("{} is stored as {}, which cannot hold every {} value; save it as float32{}",
                  printable(tensor.name()), stored.name, wanted.name,
                  bits                         ? ", or pass --dtype bf16 if these are its bits"
                  : is_integer(tensor.dtype()) ? ""
                                               : ", or if the kernel rounds to that type, make it the case's dtype");
    }
    std::vector<double> values;
    resize_in_huge_pages(values, elements(output.shape));
    tensor.read(0, values);
    return values;
}

OutputValues read_outputs(const Plan& plan, int job_rank, const Expectations& golden, const OutputOpener& open) {
    OutputValues values;
    for (const OutputSpec& output : plan.outputs(job_rank)) {
        const std::unique_ptr<StoredTensor> tensor = open(output, job_rank);
        if (!tensor) continue;
        values[output.name] =
            read_output(*tensor, output, output.has_golden() ? golden.at(output.name).axes : output.axes);
    }
    return values;
}

CaseVerdict check_case(const Plan& plan, uint64_t seed, const GoldenSource& golden, const OutputOpener& open,
                       const Rules& rules) {
    CaseVerdict verdict;
    for (int first = 0; first < plan.job_ranks(); first += plan.ranks()) {
        const Inputs inputs = plan.inputs(seed, first);
        const size_t first_row = verdict.rows.size();
        DifferingElements differing;
        Rules own_rules = rules;
        int failed = 0;
        for (int rank = first; rank < first + plan.ranks(); ++rank) {
            const Expectations& expectations = golden(rank);
            const OutputValues values = read_outputs(plan, rank, expectations, open);
            const std::vector<Assessment> rows = check_rank(plan, inputs, rank, expectations, values, own_rules);
            verdict.rows.insert(verdict.rows.end(), rows.begin(), rows.end());
            if (!plan.type().same_on_all_ranks) continue;
            differing.add(values.at(rows[0].output));
            failed += rows[0].verdict.status == Status::Fail ? 1 : 0;
            own_rules.find_causes = rules.find_causes && failed < kMostRanksSearched;
        }
        if (plan.type().same_on_all_ranks) differing.note_in(std::span(verdict.rows).subspan(first_row), plan);
    }
    verdict.suspects = suspects_from_outputs(failures_in(verdict.rows), plan);
    return verdict;
}

std::vector<Suspect> suspects_from_outputs(const Failures& failures, const Plan& plan) {
    std::vector<Suspect> suspects;
    for (auto first = failures.begin(); first != failures.end();) {
        const auto end = failures.lower_bound((first->first / plan.ranks() + 1) * plan.ranks());
        const std::vector<Suspect> found = suspects_in_group({first, end}, plan);
        suspects.insert(suspects.end(), found.begin(), found.end());
        first = end;
    }
    return suspects;
}

Suspect lone_suspect(int job_rank, const Plan& plan) {
    return {job_rank, -1, plan.type().name, "its output is wrong, and no other rank had a part in it"};
}

}  // namespace rankcheck
