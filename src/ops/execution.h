// The seam between the code under test and the machine that runs it.
#pragma once

#include "core/tensor.h"
#include "kernels/launch.h"
#include "ops/transport.h"

namespace rankcheck {

struct BufferSpec {
    std::string name;
    int64_t bytes = 0;
    Bytes constant;  // if not empty, its content for the whole run
};

inline BufferSpec floats_buffer(std::string name, Shape shape) {
    shape.push_back(size_of(DType::Fp32));
    return {std::move(name), elements(shape)};
}

// What an operator runs on. Its buffers are its inputs, its workspace and its outputs.
class Execution {
  public:
    virtual ~Execution() = default;
    virtual std::byte* buffer(std::string_view name) = 0;
    float* floats(std::string_view name) { return reinterpret_cast<float*>(buffer(name)); }
    virtual Transport& transport() = 0;
    virtual void poison(std::byte* target, int64_t bytes) = 0;

    // `stage` is what a report calls this step when it is at fault.
    virtual void launch(std::string_view stage, const kernels::Call& call) = 0;

    // For code that launches its own kernels, such as a plugin. Reports call it `name`. Returns the stream to use.
    virtual void* hand_over(const std::string& name) = 0;
};

// The code under test: a built-in operator's own steps, or a plugin.
class Implementation {
  public:
    virtual ~Implementation() = default;

    // Every buffer besides the inputs and the outputs.
    virtual std::vector<BufferSpec> workspace(int rank) const = 0;
    virtual void run(Execution& execution) const = 0;
};

}  // namespace rankcheck
