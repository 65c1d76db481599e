#include "plugin/descriptor.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace rankcheck {
namespace {

// Held around a plugin's code. Error macros often end in exit(0) or exit(1), which would read as a verdict.
class ExitTrap {
  public:
    ExitTrap(const Plugin& plugin, std::string_view call) : plugin_(plugin), call_(call) {
        [[maybe_unused]] static const int kRegistered = std::atexit(spring);
        armed = this;
    }
    ~ExitTrap() { armed = nullptr; }
    ExitTrap(const ExitTrap&) = delete;
    ExitTrap& operator=(const ExitTrap&) = delete;

  private:
    static void spring() {
        if (armed == nullptr || armed->process_ != getpid()) return;
        fmt::print(stderr, "rankcheck: {}: {} called exit; return RANKCHECK_ERROR instead\n", armed->plugin_.subject(),
                   armed->call_);
        std::fflush(nullptr);
        std::_Exit(static_cast<int>(ExitCode::CouldNotRun));
    }

    static inline const ExitTrap* armed = nullptr;
    const Plugin& plugin_;
    std::string_view call_;
    pid_t process_ = getpid();
};

}  // namespace

Descriptor::Descriptor(const Plugin& plugin, const Plan& plan, const PluginSite& site, const Excerpt* excerpt)
    : plugin_(plugin), problem_(plan, site, excerpt), free_bytes_(site.free_bytes) {
    for (const rankcheck_tensor& output : problem_.outputs()) {
        if (plugin.writes(output.name)) continue;
        refusal_ = fmt::format("the plugin does not list the output '{}' in rankcheck_outputs", output.name);
        return;
    }
    for (const std::string& key : plan.type().opt_in_keys) {
        if (plan.resolved().find(key) == nullptr || plugin.reads_key(key)) continue;
        refusal_ = fmt::format("the plugin does not list the key '{}' in rankcheck_keys", key);
        return;
    }
    const int status = call("create", [&] { return plugin.entry().create(problem_.get(), &state_); });
    if (status != RANKCHECK_UNSUPPORTED) {
        require_ok("create", status);
        return;
    }
    refusal_ = problem_.take_message();
    if (refusal_.empty()) refusal_ = "the plugin gave no reason";
}

int64_t Descriptor::workspace_bytes() const {
    size_t bytes = 0;
    if (const auto ask = plugin_.entry().workspace) {
        require_ok("workspace", call("workspace", [&] { return ask(state_, &bytes); }));
    }
    if (bytes > size_t{kMostElements} || static_cast<double>(bytes) > free_bytes_) {
        could_not_run("{}: workspace asks for {} bytes, but this rank has {} free", plugin_.subject(), bytes,
                      byte_size(free_bytes_));
    }
    return static_cast<int64_t>(bytes);
}

void Descriptor::run(const std::function<std::byte*(const std::string& name)>& buffer, void* stream) const {
    std::vector<const void*> inputs;
    std::vector<void*> outputs;
    for (const rankcheck_tensor& input : problem_.inputs()) inputs.push_back(buffer(input.name));
    for (const rankcheck_tensor& output : problem_.outputs()) outputs.push_back(buffer(output.name));
    void* scratch = buffer("workspace");
    const auto start = [&] { return plugin_.entry().run(state_, scratch, outputs.data(), inputs.data(), stream); };
    require_ok("run", call("run", start));
}

void Descriptor::destroy() const {
    if (!refusal_.empty() || plugin_.entry().destroy == nullptr) return;
    require_ok("destroy", call("destroy", [&] { return plugin_.entry().destroy(state_); }));
}

int Descriptor::call(std::string_view what, const std::function<int()>& body) const {
    problem_.take_message();
    try {
        const KeptFloatModes kept;
        const ExitTrap trap(plugin_, what);
        return body();
    } catch (const std::exception& error) {
        could_not_run("{}: {} threw an exception: {}", plugin_.subject(), what, printable(error.what()));
    } catch (...) {
        could_not_run("{}: {} threw an exception that is no std::exception", plugin_.subject(), what);
    }
}

void Descriptor::require_ok(std::string_view what, int status) const {
    if (status == RANKCHECK_OK) return;
    const std::string message = problem_.take_message();
    could_not_run("{}: {} {}{}{}", plugin_.subject(), what,
                  status == RANKCHECK_ERROR         ? "failed"
                  : status == RANKCHECK_UNSUPPORTED ? "answered \"unsupported\", which only create may"
                                                    : fmt::format("returned the unknown status {}", status),
                  message.empty() ? "" : ": ", message);
}

}  // namespace rankcheck
