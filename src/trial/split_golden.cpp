#include "trial/split_golden.h"

#include <algorithm>

#include "core/digest.h"
#include "trial/case_run.h"

namespace rankcheck {
namespace {

struct PartLabel {
    int64_t length = 0;
    uint64_t digest = 0;
};

// MPI's counts and offsets are ints, so the whole is filled a window at a time.
void gather_parts(std::vector<double>& whole, const std::vector<int64_t>& starts, MPI_Comm group) {
    constexpr int64_t kWindow = int64_t{1} << 27;
    for (int64_t first = 0; first < std::ssize(whole); first += kWindow) {
        const auto inside = [&](int64_t index) {
            return static_cast<int>(std::clamp<int64_t>(index - first, 0, kWindow));
        };
        std::vector<int> offsets;
        std::vector<int> counts;
        for (size_t part = 0; part + 1 < starts.size(); ++part) {
            offsets.push_back(inside(starts[part]));
            counts.push_back(inside(starts[part + 1]) - offsets.back());
        }
        const progress::Doing sharing(progress::Activity::Exchanging, "sharing the golden");
        MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DOUBLE, &whole[first], counts.data(), offsets.data(), MPI_DOUBLE, group);
    }
}

void gather_term(Control& control, int workers, const Plan& plan, std::vector<double>& term) {
    MPI_Comm group = control.group(workers);
    const int own = control.rank() % workers;
    std::vector<PartLabel> labels(workers);
    labels[own] = {std::ssize(term), digest(std::as_bytes(std::span(term)))};
    {
        const progress::Doing waiting(progress::Activity::Agreeing, "sharing the golden");
        MPI_Allgather(MPI_IN_PLACE, 0, MPI_BYTE, labels.data(), sizeof(PartLabel), MPI_BYTE, group);
    }
    std::vector<int64_t> starts = {0};
    for (const PartLabel& label : labels) starts.push_back(starts.back() + label.length);
    control.together(in_case(plan, [&] {
        std::vector<double> whole(starts.back());
        std::copy(term.begin(), term.end(), whole.begin() + starts[own]);
        term = std::move(whole);
    }));
    gather_parts(term, starts, group);
    control.together(in_case(plan, [&] {
        for (int part = 0; part < workers; ++part) {
            if (digest(std::as_bytes(std::span(term).subspan(starts[part], labels[part].length))) ==
                labels[part].digest) {
                continue;
            }
            could_not_run("rank {}'s part of the golden changed on its way over MPI, so it cannot judge",
                          control.rank() - own + part);
        }
    }));
}

}  // namespace

Expectations compute_split_golden(Control& control, int workers, const Plan& plan, const Inputs& inputs) {
    return compute_in_parts(control, workers, plan,
                            [&](Part part) { return plan.op().expect_part(inputs, part, plan.arithmetic()); });
}

Expectations compute_in_parts(Control& control, int workers, const Plan& plan,
                              const std::function<Expectations(Part)>& compute) {
    Expectations parts;
    control.together(in_case(plan, [&] { parts = compute({control.rank() % workers, workers}); }));
    if (workers == 1) return parts;
    for (auto& [output, expectation] : parts) {
        for (std::vector<double>* term : expectation.terms()) gather_term(control, workers, plan, *term);
    }
    return parts;
}

}  // namespace rankcheck
