// A fault that --inject plants in a real run, or a harmless variant of a kernel. The judge is never told.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "golden/arithmetic.h"
#include "kernels/launch.h"
#include "ops/device_memory.h"
#include "ops/transport.h"

namespace rankcheck {

// A rank's device, transport and buffers, as a fault uses them.
class Rig {
  public:
    Rig(Device& device, Transport& transport, const DeviceMemory& memory, DType dtype)
        : device_(device), transport_(transport), memory_(memory), dtype_(dtype) {}

    DType dtype() const { return dtype_; }  // the case's
    int rank() const { return transport_.rank(); }
    int ranks() const { return transport_.size(); }

    void launch(const kernels::Call& call) { kernel_ = kernels::launch(device_, call); }

    // The kernel that was launched since the last time, or "host" if none was.
    std::string_view take_kernel() { return std::exchange(kernel_, kHost); }

    // Waits for what is queued.
    const DeviceMemory& memory() const {
        transport_.wait();
        return memory_;
    }

    // Changes values on the device, through a copy on the host.
    void edit(const kernels::Operand& operand, const std::function<void(std::span<float>)>& change) const;

    // For a fault that needs an earlier call of the same run.
    std::optional<kernels::Call> noted;

  private:
    static constexpr std::string_view kHost = "host";

    Device& device_;
    Transport& transport_;
    const DeviceMemory& memory_;
    DType dtype_;
    std::string_view kernel_ = kHost;
};

// A fault has one of the five actions.
struct Fault {
    std::string name;
    std::string summary;
    bool harmless = false;  // a right result, which must pass

    // Spoils the first values that the rank reads.
    std::function<void(const Rig&, const kernels::Operand&)> on_contribution;

    // Runs in place of every kernel call that it fits.
    std::function<bool(const kernels::Call&, DType)> fits;
    std::function<void(Rig&, const kernels::Call&)> on_kernel;
    bool first_call_only = false;

    // Spoils what has arrived, and says whether it could. It gets each transfer until it has.
    std::function<bool(const Rig&, const std::vector<Receive>&)> on_arrival;

    // Spoils the first output when it is finished.
    std::function<void(const Rig&, const kernels::Operand&)> on_output;

    // Never returns, so `selftest` leaves it out. It is called before the rank's first step.
    void (*fatal)() = nullptr;

    bool rare = false;  // it strikes in few runs or only in huge cases, so `selftest` leaves it out too

    bool in_selftest() const { return fatal == nullptr && !rare; }
};

// A fault in the calls of one kernel family. `fits` also gets the case's dtype.
template <class Args, class Fits, class Run>
Fault kernel_fault(const char* name, const char* summary, Fits fits, Run run, bool harmless = false) {
    return {.name = name,
            .summary = summary,
            .harmless = harmless,
            .fits = [fits](const kernels::Call& call,
                           DType dtype) { return call.as<Args>() != nullptr && fits(*call.as<Args>(), dtype); },
            .on_kernel = [run](Rig& rig, const kernels::Call& call) { run(rig, *call.as<Args>()); }};
}

// To the next value of `dtype` toward zero.
float truncate_to(DType dtype, float value);

// The faults of each kernel family, for the rows of the registry.
std::vector<Fault> copy_faults();
std::vector<Fault> quantizer_faults();
std::vector<Fault> format_faults();
std::vector<Fault> norm_faults();
std::vector<Fault> attention_faults();
std::vector<Fault> score_faults();
std::vector<Fault> lse_faults();
std::vector<Fault> paged_faults();
std::vector<Fault> ring_faults();
std::vector<Fault> backward_faults();
std::vector<Fault> cdist_faults();

// For OperatorType::baseline.
Fault narrow_sum();
Fault narrow_attention();
Fault narrow_backward();

// A kernel that rounds as a profile declares.
Fault attention_model(const golden::Arithmetic& declared);
Fault backward_model(const golden::Arithmetic& declared);

}  // namespace rankcheck
