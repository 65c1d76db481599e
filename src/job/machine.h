// The device and the transport that a job runs on. Every method is collective.
#pragma once

#include <map>
#include <memory>

#include "comm/collectives.h"
#include "comm/control.h"
#include "job/backends.h"
#include "job/gpu_choice.h"
#include "ops/plan.h"
#include "ops/transport.h"
#include "plugin/problem.h"
#include "results/result.h"

namespace rankcheck {

struct MachineRequest {
    std::string backend = "auto";    // or one of backend_names()
    std::string transport = "auto";  // or nccl, mpi
    std::string limit;               // why `auto` was replaced by the only backend that will do, if it was
    std::optional<int> gpu;          // this rank's, if it has been chosen already
};

// A GPU could not be opened. The ranks that it names are those whose hardware is at fault.
class GpusFailed : public RanksFailed {
  public:
    GpusFailed(const Error& error, std::vector<StuckRank> failed, std::vector<Place> all)
        : RanksFailed(error, std::move(failed)), places(std::move(all)) {}

    std::vector<Place> places;
};

class Plugin;

// Turns `auto` into the plugin's backend if it has only one, and refuses a backend that it lacks.
MachineRequest fit_request(MachineRequest request, const Plugin& plugin);

class Machine {
  public:
    // `auto` gives the CPU only if no rank has any sign of a GPU. A GPU that does not work is an error.
    Machine(Control& control, const MachineRequest& request);

    Device& device() { return *device_; }

    // The transport of this rank's group, when the job is cut into consecutive groups of `ranks`.
    Transport& transport(int ranks);

    // The transport's own collectives, over the whole job.
    std::unique_ptr<Collectives> collectives();

    // The same over `group`. Only its ranks call this, and they do so within together_talking.
    struct Library {
        std::unique_ptr<Transport> transport;
        std::unique_ptr<Collectives> collectives;
    };
    Library open_library(MPI_Comm group);

    // Empty if those collectives take fp8.
    std::string why_no_fp8_collectives() const;

    // Moves to the CPU backend unless the transport is NCCL, since MPI's own collectives take host memory.
    void use_host_unless_nccl();

    // This rank's part of the device's free memory.
    double free_bytes();

    // Ends the transports under the timeout. Call it before the verdict, so that a hang while closing is no pass.
    void close();

    // What a plugin is told of this rank and of that group.
    PluginSite plugin_site(int ranks);

    // Fills in the backend, the transport, the places and the versions.
    void describe(RunInfo& info) const;

    // Refuses the first case that the host or the GPU has no room for.
    void check_memory(const std::vector<Plan>& plans, bool allows_blocks) const;

  private:
    void choose_backend(const MachineRequest& request);
    void open_device(std::optional<int> chosen = {});
    void warn_of_idle_gpus(const GpuChoice& choice);
    void choose_transport(const MachineRequest& request);
    int64_t ranks_on_device() const;

    Control& control_;
    const BackendType* type_ = nullptr;
    DeviceProbe probe_;
    std::unique_ptr<Device> device_;
    std::vector<Place> places_;
    bool nccl_ = false;
    std::string note_;
    Names warnings_;
    std::map<int, std::unique_ptr<Transport>> transports_;
};

// The same for host memory alone. `ranks_here` on this node need `bytes_here` together, and this one `own_bytes`.
void require_host_memory(const Plan& plan, double own_bytes, double bytes_here, int ranks_here);

}  // namespace rankcheck
