// The library's front door: a case and its inputs in memory make a Golden, which judges outputs in memory.
#pragma once

#include "check/case_check.h"

namespace rankcheck {

// Row-major values that the caller owns. A value of fewer than 8 bits takes a whole byte.
struct TensorView {
    DType dtype = DType::Fp32;
    Shape shape;
    const void* data = nullptr;
};

// By name, each with a tensor for every rank.
using Tensors = std::map<std::string, std::vector<TensorView>>;

// Every complaint about the case or a tensor is an Error with ExitCode::BadInput.

// The values of `inputs` must outlive the plan. The rank count is the case's `ranks`, else that of the inputs, else 1.
Plan plan_in_memory(Case source, const Tensors& inputs);

class Golden {
  public:
    // Computes the golden of each of `ranks`, or by default of all. Inputs that the plan lacks come from `seed`.
    Golden(Plan plan, uint64_t seed, const std::optional<std::vector<int>>& ranks = {});
    explicit Golden(Case source, const Tensors& inputs = {}, uint64_t seed = 1)
        : Golden(plan_in_memory(std::move(source), inputs), seed) {}

    const Plan& plan() const { return plan_; }
    Inputs inputs() const { return plan_.inputs(seed_, 0); }
    const Expectations& of_rank(int rank) const { return goldens_.at(plan_.type().same_on_all_ranks ? 0 : rank); }

    // A warning for each input whose values are changed by rounding.
    const Names& notes() const { return notes_; }

    // Takes the outputs of all ranks. With the goldens of only some, it judges those and names no suspect.
    CaseVerdict check(const Tensors& outputs, const Rules& rules = {}) const;

  private:
    Plan plan_;
    uint64_t seed_;
    std::vector<int> ranks_;
    std::map<int, Expectations> goldens_;
    Names notes_;
};

}  // namespace rankcheck
