#include "check/golden.h"

#include <algorithm>
#include <numeric>

#include "core/rank_pattern.h"

namespace rankcheck {

namespace {

class ViewedTensor final : public StoredTensor {
  public:
    ViewedTensor(const std::string& name, const TensorView& view)
        : StoredTensor({name, view.shape, view.dtype}), data_(static_cast<const std::byte*>(view.data)) {
        if (std::any_of(view.shape.begin(), view.shape.end(), [](int64_t extent) { return extent < 0; })) {
            bad_input("{} has the shape {}", printable(name), to_string(view.shape));
        }
        if (data_ == nullptr && elements(view.shape) > 0) bad_input("{} has no data", printable(name));
    }

  private:
    void read_inside(int64_t offset, std::span<double> values) const override {
        load_array(dtype(), data_ + offset * size_of(dtype()), values);
    }

    const std::byte* data_;
};

// What a message calls a tensor.
std::string pattern_for(const std::string& tensor, size_t ranks) {
    return ranks == 1 ? tensor : tensor + " of rank {rank}";
}

}  // namespace

Plan plan_in_memory(Case source, const Tensors& inputs) {
    source.inputs = {.origin = source.keys.origin};
    std::map<std::string, TensorView> views;
    std::map<std::string, int> counts;
    for (const auto& [name, tensors] : inputs) {
        const std::string pattern = pattern_for(name, tensors.size());
        source.inputs.set(name, {.kind = Value::Kind::Text, .text = pattern, .origin = source.keys.origin});
        counts[pattern] = static_cast<int>(tensors.size());
        for (int rank = 0; rank < std::ssize(tensors); ++rank) views[name_for_rank(pattern, rank)] = tensors[rank];
    }
    const auto open = [views](const std::string& name, const TensorHints&) -> std::unique_ptr<StoredTensor> {
        if (!views.contains(name)) bad_input("{} was not given", printable(name));
        return std::make_unique<ViewedTensor>(name, views.at(name));
    };
    Plan plan(std::move(source), {open, [counts](const std::string& pattern) { return counts.at(pattern); }},
              std::nullopt);
    for (const auto& [name, tensors] : inputs) {
        if (std::ssize(tensors) == plan.ranks()) continue;
        if (tensors.size() == 1 && contains(plan.type().replicated_inputs, name)) continue;
        bad_input("the input '{}' has {}, but the case has {}", name, plural(tensors.size(), "tensor"),
                  plural(plan.ranks(), "rank"));
    }
    return plan;
}

Golden::Golden(Plan plan, uint64_t seed, const std::optional<std::vector<int>>& ranks)
    : plan_(std::move(plan)), seed_(seed), ranks_(ranks.value_or(std::vector<int>(plan_.ranks()))) {
    if (!ranks) std::iota(ranks_.begin(), ranks_.end(), 0);
    for (int rank = 0; rank < plan_.ranks(); ++rank) {
        const Names found = plan_.check_inputs(rank);
        if (notes_.empty()) notes_ = found;
    }
    const Inputs all = inputs();
    for (const int rank : ranks_) {
        const int own = plan_.type().same_on_all_ranks ? 0 : rank;
        if (!goldens_.contains(own)) goldens_[own] = plan_.expect(all, own);
    }
}

CaseVerdict Golden::check(const Tensors& outputs, const Rules& rules) const {
    for (const auto& [name, tensors] : outputs) {
        plan_.require_output(name);
        if (std::ssize(tensors) == plan_.ranks()) continue;
        bad_input("the output '{}' has {}, but the case has {}", name, plural(tensors.size(), "tensor"),
                  plural(plan_.ranks(), "rank"));
    }
    const auto open = [&](const OutputSpec& output, int rank) -> std::unique_ptr<StoredTensor> {
        if (!outputs.contains(output.name)) return nullptr;
        return std::make_unique<ViewedTensor>(name_for_rank(pattern_for(output.name, plan_.ranks()), rank),
                                              outputs.at(output.name)[rank]);
    };
    if (std::ssize(ranks_) == plan_.ranks()) {
        return check_case(plan_, seed_, std::bind_front(&Golden::of_rank, this), open, rules);
    }
    CaseVerdict verdict;
    for (const int rank : ranks_) {
        const OutputValues values = read_outputs(plan_, rank, of_rank(rank), open);
        std::ranges::move(check_rank(plan_, inputs(), rank, of_rank(rank), values, rules),
                          std::back_inserter(verdict.rows));
    }
    return verdict;
}

}  // namespace rankcheck
