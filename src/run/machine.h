// The device and the transport that a job runs on. Every method is collective.
#pragma once

#include <map>
#include <memory>

#include "comm/control.h"
#include "comm/transport.h"
#include "ops/plan.h"
#include "plugin/problem.h"
#include "report/result.h"

namespace rankcheck {

struct MachineRequest {
    std::string backend = "auto";    // or cuda, cpu
    std::string transport = "auto";  // or nccl, mpi
    std::string limit;               // why `auto` was replaced by the only backend that will do, if it was
};

class Plugin;

// Turns `auto` into the plugin's backend if it has only one, and refuses a backend that it lacks.
MachineRequest fit_request(MachineRequest request, const Plugin& plugin);

class Machine {
  public:
    // `auto` gives the CPU only if no rank has any sign of an NVIDIA GPU. A GPU that does not work is an error.
    Machine(Control& control, const MachineRequest& request);

    Device& device() { return *device_; }

    // Of this rank's group, when the job is cut into consecutive groups of `ranks`.
    Transport& transport(int ranks);

    // What a plugin is told of this rank and of that group.
    PluginSite plugin_site(int ranks);

    // Fills in the backend, the transport, the places and the versions.
    void describe(RunInfo& info) const;

    // Refuses the first case that the host or the GPU has no room for.
    void check_memory(const std::vector<Plan>& plans) const;

  private:
    bool wants_cuda(const MachineRequest& request);
    void choose_transport(const MachineRequest& request);
    int64_t ranks_on_device() const;

    Control& control_;
    CudaProbe probe_;
    std::unique_ptr<Device> device_;
    std::vector<Place> places_;
    bool nccl_ = false;
    std::string note_;
    std::map<int, std::unique_ptr<Transport>> transports_;
};

// The same for host memory alone. `ranks_here` on this node need `bytes_here` together, and this one `own_bytes`.
void require_host_memory(const Plan& plan, double own_bytes, double bytes_here, int ranks_here);

}  // namespace rankcheck
