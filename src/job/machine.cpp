#include "job/machine.h"

#include <unistd.h>

#include <algorithm>
#include <boost/algorithm/string/join.hpp>
#include <set>

#include "comm/transports.h"
#include "core/cores.h"
#include "core/host_memory.h"
#include "job/allocation.h"
#include "job/gpu_choice.h"
#include "job/node.h"
#include "kernels/device_errors.h"
#include "plugin/library.h"
#include "trial/messages.h"

namespace rankcheck {

MachineRequest fit_request(MachineRequest request, const Plugin& plugin) {
    std::vector<const BackendType*> offered;
    for (const BackendType& type : backend_types()) {
        if (plugin.runs_on(type.backend)) offered.push_back(&type);
    }
    if (offered.size() > 1) return request;
    const std::string only = offered.at(0)->name();
    const bool other_backend = request.backend != "auto" && request.backend != only;
    if (other_backend || (request.transport == "nccl" && offered[0]->library_transport != request.transport)) {
        bad_input("{} has only the {} backend, so it cannot go with {}", plugin.subject(), only,
                  other_backend ? "--backend " + request.backend : "--transport nccl");
    }
    if (request.backend == "auto") {
        request.limit = fmt::format("plugin '{}' has only the {} backend", plugin.name(), only);
    }
    request.backend = only;
    return request;
}

Machine::Machine(Control& control, const MachineRequest& request) : control_(control) {
    divide_cores_on_node(control.local_size(), std::bind_front(&Control::sums_on_node, &control));
    progress::enter_step("opening the device");
    choose_backend(request);
    open_device(request.gpu);
    choose_transport(request);
    if (request.limit.empty()) return;
    note_ = request.limit + (type_->backend.host_memory ? ", so this ran on the CPU and says nothing about any GPU"
                             : note_.empty()            ? ""
                                                        : "; " + note_);
}

void Machine::open_device(std::optional<int> chosen) {
    Place place{.host = control_.host(), .pid = getpid()};
    if (!type_->backend.host_memory && chosen) {
        place.device_index = *chosen;
    } else if (!type_->backend.host_memory) {
        const GpuChoice choice = choose_gpu(control_, probe_.uuids);
        place.device_index = choice.index;
        warn_of_idle_gpus(choice);
    }
    if (place.device_index >= 0) place.uuid = probe_.uuids.at(place.device_index);
    std::string fault;
    try {
        control_.together([&] {
            const progress::Doing opening(progress::Activity::Working, "opening the GPU");
            try {
                device_ = type_->backend.open(place.device_index);
            } catch (const DeviceFault& error) {
                fault = error.what();
                throw;
            }
            place.device = device_->name();
            place.bus_id = device_->bus_id();
        });
    } catch (const Error& error) {
        const Names faults = control_.all_gather(fault);
        std::vector<StuckRank> broken;
        for (int rank = 0; rank < control_.size(); ++rank) {
            if (!faults[rank].empty()) {
                broken.push_back({rank, control_.hosts()[rank], "", "opening the device", faults[rank]});
            }
        }
        throw GpusFailed(error, broken, from_messages<Place>(control_.all_gather(to_message(place))));
    }
    places_ = from_messages<Place>(control_.all_gather(to_message(place)));
}

void Machine::warn_of_idle_gpus(const GpuChoice& choice) {
    const Names texts =
        control_.all_gather(choice.taken < choice.visible ? untested_gpus_text(choice.visible, choice.taken) : "");
    std::map<std::string, std::string> by_host;
    for (int rank = 0; rank < control_.size(); ++rank) {
        if (!texts[rank].empty()) by_host[control_.hosts()[rank]] = texts[rank];
    }
    if (by_host.empty()) return;
    const std::string others =
        by_host.size() > 1 ? fmt::format(" (and {})", plural(by_host.size() - 1, "other host")) : "";
    warnings_.push_back(fmt::format("host {}{}: {}", by_host.begin()->first, others, by_host.begin()->second));
}

void Machine::use_host_unless_nccl() {
    if (nccl_ || device_->backend().host_memory) return;
    type_ = &backend_types().back();
    open_device();
    note_ += std::string(note_.empty() ? "" : "; ") +
             "over MPI the buffers are the host's, so this says nothing about any GPU";
}

std::unique_ptr<Collectives> Machine::collectives() {
    if (!nccl_) return open_mpi_collectives(control_.group(control_.size()));
    return open_nccl_collectives(control_, transport(control_.size()), *device_);
}

std::string Machine::why_no_fp8_collectives() const {
    if (!nccl_) return "";
    const auto oldest = static_cast<int>(-control_.largest({-static_cast<double>(device_->capability())})[0]);
    if (control_.any(!nccl_has_fp8())) return "fp8 needs NCCL 2.24.3 or later, both to build and to run";
    if (oldest >= 90) return "";
    return fmt::format("NCCL needs compute capability 9.0 for fp8, and a GPU of this job has {}.{}", oldest / 10,
                       oldest % 10);
}

Machine::Library Machine::open_library(MPI_Comm group) {
    if (!nccl_) return {nullptr, open_mpi_collectives(group)};
    Library library{open_nccl_transport(control_, group, *device_)};
    library.collectives = open_nccl_collectives(control_, *library.transport, *device_);
    return library;
}

double Machine::free_bytes() {
    double bytes = 0;
    control_.together([&] {
        const std::optional<size_t> on_gpu = device_->free_memory();
        bytes = on_gpu ? static_cast<double>(*on_gpu) / static_cast<double>(ranks_on_device())
                       : std::min(available_host_memory() / control_.local_size(), address_space_limit());
    });
    return bytes;
}

void Machine::close() {
    progress::enter_step("closing the transport");
    control_.together_talking([&] { transports_.clear(); });
}

void Machine::choose_backend(const MachineRequest& request) {
    Names absences;
    for (const BackendType& type : backend_types()) {
        if (request.backend != "auto" && request.backend != type.name()) continue;
        type_ = &type;
        probe_ = type.backend.probe();
        if (type.sign == nullptr) break;
        const std::string sign = type.sign(probe_);
        const bool some_have_one = control_.any(!sign.empty());
        if (request.backend == "auto" && !some_have_one && request.transport != type.library_transport) {
            absences.push_back(type.absence);
            continue;
        }
        control_.together([&] {
            if (probe_.devices > 0) return;
            if (request.limit.empty()) could_not_run("{}", type.why_unusable(probe_, sign, some_have_one));
            could_not_run("{}, but there is no GPU to use: {}", request.limit, probe_.failure);
        });
        return;
    }
    if (!absences.empty()) {
        note_ = boost::join(absences, ", and ") + ", so this ran on the CPU and says nothing about any GPU";
    }
}

void Machine::choose_transport(const MachineRequest& request) {
    if (type_->library_transport.empty()) return;
    std::set<std::string> gpus;
    for (const Place& place : places_) gpus.insert(place.uuid);
    const bool shared = gpus.size() < places_.size();
    nccl_ = request.transport == "nccl" || (request.transport == "auto" && !shared);
    if (shared && !nccl_) {
        note_ = fmt::format("{} ranks share {} GPU{}, so data moves through the host and NCCL is not checked",
                            places_.size(), gpus.size(), gpus.size() == 1 ? "" : "s");
    }
    control_.together([&] {
        if (nccl_ && nccl_version().empty()) {
            could_not_run(
                "no NCCL library was found; put it on LD_LIBRARY_PATH (NCCL_HOME in the bundle), or pass --transport "
                "mpi");
        }
        // Either variable lets NCCL put several ranks on one GPU.
        const bool permitted =
            std::getenv("NCCL_HOSTID") != nullptr || std::getenv("NCCL_MULTI_RANK_GPU_ENABLE") != nullptr;
        if (nccl_ && !permitted && ranks_on_device() > 1) {
            could_not_run(
                "NCCL needs a GPU for each rank, but these share one; start fewer ranks on the node, or pass "
                "--transport mpi");
        }
    });
}

Transport& Machine::transport(int ranks) {
    std::unique_ptr<Transport>& transport = transports_[ranks];
    if (transport) return *transport;
    progress::enter_step("connecting");
    MPI_Comm group = control_.group(ranks);
    control_.together_talking(
        [&] { transport = (nccl_ ? open_nccl_transport : open_mpi_transport)(control_, group, *device_); });
    return *transport;
}

PluginSite Machine::plugin_site(int ranks) {
    const Transport& own = transport(ranks);
    PluginSite site{own.rank(), device_->backend(), places_[control_.rank()].device_index, control_.group(ranks),
                    own.nccl_comm()};
    site.free_bytes = free_bytes();
    return site;
}

int64_t Machine::ranks_on_device() const {
    return std::count_if(places_.begin(), places_.end(),
                         [&](const Place& place) { return place.uuid == device_->uuid(); });
}

void Machine::describe(RunInfo& info) const {
    info.backend = type_->name();
    info.transport = nccl_ ? "nccl" : "mpi";
    info.note = note_;
    info.places = places_;
    info.warnings.insert(info.warnings.end(), warnings_.begin(), warnings_.end());
    if (std::string unused = unused_hosts_warning(control_.hosts()); !unused.empty()) {
        info.warnings.push_back(std::move(unused));
    }
    info.versions["mpi"] = Control::mpi_version();
    info.versions.merge(type_->versions(probe_));
}

void Machine::check_memory(const std::vector<Plan>& plans, bool allows_blocks) const {
    const int64_t sharing = ranks_on_device();
    std::vector<Plan::Footprint> needs;
    std::vector<double> on_host;
    control_.together([&] {
        for (const Plan& plan : plans) {
            needs.push_back(plan.footprint(control_.rank(), allows_blocks && plan.is_judged_in_blocks()));
            // Without NCCL, the buffers or their staged copies are on the host too.
            on_host.push_back(static_cast<double>(needs.back().host + (nccl_ ? 0 : needs.back().device)));
        }
    });
    const std::vector<double> on_node = control_.sums_on_node(on_host);
    control_.together([&] {
        const auto free = static_cast<double>(device_->free_memory().value_or(0));
        for (size_t i = 0; i < plans.size(); ++i) {
            require_host_memory(plans[i], on_host[i], on_node[i], control_.local_size());
            const auto on_gpu = static_cast<double>((needs[i].device + needs[i].unheld) * sharing);
            if (type_->backend.host_memory || on_gpu <= free) continue;
            bad_input("{}: {} cannot fit in memory: it needs {} on a GPU that has {} free; choose a smaller shape",
                      printable(plans[i].source().keys.origin), plans[i].source().subject(), byte_size(on_gpu),
                      byte_size(free));
        }
    });
}

void require_host_memory(const Plan& plan, double own_bytes, double bytes_here, int ranks_here) {
    static const double kAvailable = available_host_memory();
    const bool over_own_limit = own_bytes > address_space_limit();
    if (bytes_here <= kAvailable && !over_own_limit) return;
    bad_input("{}: {} cannot fit in memory: {}; choose a smaller shape", printable(plan.source().keys.origin),
              plan.source().subject(),
              over_own_limit
                  ? fmt::format("a rank needs about {}, and ulimit -v allows {}", byte_size(own_bytes),
                                byte_size(address_space_limit()))
                  : fmt::format("it needs about {} for {} rank{} on a host that has {} available",
                                byte_size(bytes_here), ranks_here, ranks_here == 1 ? "" : "s", byte_size(kAvailable)));
}

}  // namespace rankcheck
