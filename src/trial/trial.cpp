#include "trial/trial.h"

#include <boost/algorithm/string/join.hpp>

#include "core/progress.h"
#include "core/slabs.h"
#include "kernels/copy.h"

namespace rankcheck {

std::vector<HostInput> read_inputs(const Inputs& inputs, int rank) {
    std::vector<HostInput> result;
    for (const InputSpec& spec : inputs.specs(rank)) result.push_back({spec, inputs.whole(spec.name, rank)});
    return result;
}

std::vector<HostInput> inputs_to_upload(const Inputs& inputs, int rank) {
    std::vector<HostInput> result;
    for (const InputSpec& spec : inputs.specs(rank)) {
        result.push_back(spec.goes_in_slabs()
                             ? HostInput{spec, {}, std::bind_front(&Inputs::read_many, &inputs, spec.name, rank)}
                             : HostInput{spec, inputs.whole(spec.name, rank)});
    }
    return result;
}

void HostInput::for_slabs(const std::function<void(Range, std::span<const float>)>& visit) const {
    const Slabs slabs(spec.shape);
    std::vector<float> slab;
    for (int64_t index = 0; index < slabs.count(); ++index) {
        const Range own = slabs.elements_of(slabs.rows(index));
        slab.resize(read ? own.size() : 0);
        if (read) read(own.begin, slab);
        visit(slabs.rows(index),
              read ? std::span<const float>(slab) : std::span(values).subspan(own.begin, own.size()));
    }
}

Trial::Trial(const Plan& plan, const Implementation& code, const std::vector<HostInput>& inputs, Device& device,
             Transport& transport, std::vector<const Fault*> faults)
    : plan_(plan),
      code_(code),
      device_(device),
      recorder_(transport),
      buffers_(device),
      outputs_(plan.outputs(transport.rank())) {
    for (const HostInput& input : inputs) {
        const InputSpec& spec = input.spec;
        buffers_.add_constant(spec.name, spec.device_bytes(), spec.unheld_bytes(), [&](const Buffers::Append& append) {
            if (spec.lay_out) return append(spec.lay_out(input.values));
            input.for_slabs([&](Range /*rows*/, std::span<const float> values) { append(pack(spec.dtype, values)); });
        });
    }
    for (const BufferSpec& spec : code.workspace(transport.rank())) {
        spec.constant.empty() ? buffers_.add_poisoned(spec.name, spec.bytes)
                              : buffers_.add_constant(spec.name, spec.constant);
    }
    for (const OutputSpec& output : outputs_) buffers_.add_poisoned(output.name, output.bytes());
    std::erase_if(faults, [&](const Fault* fault) { return fault == nullptr || !applies_to(*fault, plan.type()); });
    if (faults.empty()) return;
    Injector& injector = injector_.emplace(std::move(faults), Rig(device, transport, buffers_, plan.dtype()));
    recorder_.set_hooks({[&injector](const Messages& messages) { injector.before_transfer(messages); },
                         [&injector](const Messages& messages) { injector.after_transfer(messages); }});
}

void Trial::run() {
    // The poison is in place first, even for code that starts on a stream of its own.
    recorder_.wait();
    device_.forget_marks();
    const double transfers_before = recorder_.transfer_us();
    const int start = device_.mark();
    if (injector_) injector_->before_run();
    code_.run(*this);
    const OutputSpec& first = outputs_.front();
    if (injector_) injector_->after_run({buffer(first.name), first.dtype, elements(first.shape)});
    const int end = device_.mark();
    recorder_.wait();
    time_us_ = device_.between_us(start, end);
    own_us_ = time_us_ - (recorder_.transfer_us() - transfers_before);
}

void Trial::queue_unrecorded() {
    code_.run(*this);
    steps_.clear();
    recorder_.forget();
}

void Trial::launch(std::string_view stage, const kernels::Call& call) {
    steps_.push_back({std::string(stage), call});
    progress::turn_to(progress::Activity::Working, fmt::format("stage {}", stage));
    const std::string_view kernel = injector_ ? injector_->launch(call) : kernels::launch(device_, call);
    if (call.as<kernels::CopyArgs>() != nullptr) {
        copying_kernel_ = kernel;
    } else if (call.as<kernels::SealArgs>() == nullptr && !contains(computing_kernels_, kernel)) {
        computing_kernels_.emplace_back(kernel);
    }
}

void* Trial::hand_over(const std::string& name) {
    handed_over_ = true;
    computing_kernels_.push_back(name);
    if (injector_) injector_->contribute(first_values());
    // A collective may be waiting for other ranks at any time.
    progress::turn_to(plan_.type().communicates ? progress::Activity::Exchanging : progress::Activity::Working, name);
    return device_.stream();
}

// The start of the first input, up to its first gap.
kernels::Operand Trial::first_values() const {
    const InputSpec spec = plan_.op().inputs(recorder_.rank()).front();
    const std::byte* data = buffers_.find(spec.name);
    if (spec.dtype != plan_.dtype()) return {data, DType::Uint8, spec.device_bytes()};
    const Shape strides = plan_.op().strides(spec.name);
    return {data, spec.dtype, strides.empty() ? elements(spec.shape) : strides.back() == 1 ? spec.shape.back() : 1};
}

OutputValues Trial::read_outputs() const {
    OutputValues outputs;
    for (const OutputSpec& output : outputs_) outputs[output.name] = read_output(output, {0, elements(output.shape)});
    return outputs;
}

std::vector<double> Trial::read_output(const OutputSpec& output, Range elements) const {
    const std::vector<float> values = buffers_.values(
        buffers_.find(output.name) + elements.begin * size_of(output.dtype), output.dtype, elements.size());
    return {values.begin(), values.end()};
}

Names Trial::damage() const {
    return concatenated({buffers_.broken_guards(), buffers_.changed_constants()});
}

std::string Trial::kernel_names() const {
    return computing_kernels_.empty() ? copying_kernel_ : boost::join(computing_kernels_, "+");
}

}  // namespace rankcheck
