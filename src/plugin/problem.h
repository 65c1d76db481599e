// One case on one rank as the C structs that a plugin reads, and the memory behind them.
#pragma once

#include <mpi.h>

#include <array>
#include <deque>

#include "ops/plan.h"
#include "rankcheck/plugin.h"

namespace rankcheck {

// Where a plugin runs a case.
struct PluginSite {
    int rank;  // in the group
    const Backend& backend;
    int device_index;
    MPI_Comm group;
    void* nccl_comm;
    double free_bytes;  // of the backend's memory, for this rank
};

class PluginProblem {
  public:
    // Of the whole case, or of an excerpt of it. It refers to `plan`.
    PluginProblem(const Plan& plan, const PluginSite& site, const Excerpt* excerpt);
    PluginProblem(const PluginProblem&) = delete;
    PluginProblem& operator=(const PluginProblem&) = delete;

    const rankcheck_problem* get() const { return &problem_; }
    const std::vector<rankcheck_tensor>& inputs() const { return inputs_; }
    const std::vector<rankcheck_tensor>& outputs() const { return outputs_; }

    // What the plugin has written since the last time.
    std::string take_message() const;

  private:
    rankcheck_tensor tensor(const std::string& name, DType dtype, const Shape& shape, Shape strides, int64_t bytes);
    rankcheck_value value(const Value& source);

    Value resolved_;
    std::deque<std::string> names_;
    std::deque<Shape> extents_;
    std::deque<std::vector<rankcheck_value>> items_;
    std::vector<rankcheck_tensor> inputs_;
    std::vector<rankcheck_tensor> outputs_;
    std::vector<int64_t> rows_;
    rankcheck_value keys_{};
    MPI_Comm group_;
    mutable std::array<char, 1024> message_{};
    rankcheck_problem problem_;
};

}  // namespace rankcheck
