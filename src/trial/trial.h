// One run of an operator on one rank. It keeps every buffer and a note of every step until it has been judged.
#pragma once

#include <optional>

#include "ops/plan.h"
#include "trial/buffers.h"
#include "trial/faults/injector.h"
#include "trial/recorder.h"

namespace rankcheck {

// One rank's inputs on the host.
struct HostInput {
    InputSpec spec;
    std::vector<float> values;
    Inputs::Reader read;  // in place of values that are too many to hold at once

    // Calls visit(rows, values) for each of its Slabs.
    void for_slabs(const std::function<void(Range, std::span<const float>)>& visit) const;
};

std::vector<HostInput> read_inputs(const Inputs& inputs, int rank);
// The same, but the large ones are read as they are needed, and refer to `inputs`.
std::vector<HostInput> inputs_to_upload(const Inputs& inputs, int rank);

class Trial final : public Execution {
  public:
    struct Step {
        std::string stage;
        kernels::Call call;  // as the operator asked for it
    };

    // Allocates and uploads. `code` is the plan's operator or a plugin. `fault` may be null, and is
    // left out if it does not apply to the operator.
    Trial(const Plan& plan, const Implementation& code, const std::vector<HostInput>& inputs, Device& device,
          Transport& transport, std::vector<const Fault*> faults = {});

    // Talks to the other ranks, and waits for the end.
    void run();

    // For timing: queues the steps once more, and keeps no note of them.
    void queue_unrecorded();

    std::byte* buffer(std::string_view name) override { return buffers_.find(name); }
    Transport& transport() override { return recorder_; }
    void poison(std::byte* target, int64_t bytes) override { device_.poison(target, bytes); }
    void launch(std::string_view stage, const kernels::Call& call) override;
    void* hand_over(const std::string& name) override;

    OutputValues read_outputs() const;
    std::vector<double> read_output(const OutputSpec& output, Range elements) const;
    // A line for each guard band that was written, and for each input that changed.
    Names damage() const;

    const Plan& plan() const { return plan_; }
    const Buffers& buffers() const { return buffers_; }
    const Recorder& recorder() const { return recorder_; }
    const std::vector<Step>& steps() const { return steps_; }
    double time_us() const { return time_us_; }
    double own_us() const { return own_us_; }  // outside transfers
    // Whether the code launched its own kernels and sent its own messages, as a plugin does.
    bool handed_over() const { return handed_over_; }
    bool fault_applied() const { return injector_ && injector_->applied(); }

    // The kernels that computed something, or else the one that copied, joined by "+".
    std::string kernel_names() const;

  private:
    kernels::Operand first_values() const;

    const Plan& plan_;
    const Implementation& code_;
    Device& device_;
    Recorder recorder_;
    Buffers buffers_;
    std::optional<Injector> injector_;
    std::vector<Step> steps_;
    std::vector<OutputSpec> outputs_;
    Names computing_kernels_;
    std::string copying_kernel_;
    double time_us_ = 0;
    double own_us_ = 0;
    bool handed_over_ = false;
};

}  // namespace rankcheck
