// The keys of attention that say which keys a row sees, and what joins its scores besides a mask.
#pragma once

#include "golden/attention.h"
#include "golden/visibility.h"
#include "kernels/attention.h"
#include "ops/attention_sample.h"
#include "ops/registry.h"

namespace rankcheck {

class Scores {
  public:
    Scores(const Description& description, bool causal, int64_t heads);

    static const std::vector<KeyHelp>& keys();
    static const Names& input_names();

    const golden::Sight& sight() const { return sight_; }
    bool has_alibi() const { return has_alibi_; }

    // A key under which two equal queries may have different answers, or empty.
    std::string_view position_matters() const;

    // Generated sinks weigh about as much as `keys` ordinary keys together, so that they show.
    std::vector<InputSpec> inputs(int64_t keys) const;

    void attach(Execution& execution, kernels::AttentionArgs& args) const;
    void attach(const Inputs& inputs, int rank, golden::AttentionProblem& problem) const;  // all but ALiBi

    // Tells the search for a mistake about the alignment, the chunks and ALiBi.
    void describe(AttentionView& view, std::function<golden::Sequence(int64_t query)> sequence_of) const;

    std::vector<float> alibi_slopes(const Inputs& inputs, int rank) const;  // empty without ALiBi

  private:
    golden::Sight sight_;
    double softcap_;
    int64_t heads_;
    bool has_sinks_;
    bool has_alibi_;
};

}  // namespace rankcheck
