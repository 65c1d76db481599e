// A plugin's life for one case on one rank. Whatever goes wrong in a call is an Error that names the plugin and the
// call.
#pragma once

#include "plugin/library.h"
#include "plugin/problem.h"

namespace rankcheck {

class Descriptor final : public Implementation {
  public:
    // Calls create, which may talk to other ranks.
    Descriptor(const Plugin& plugin, const Plan& plan, const PluginSite& site);

    // Why the plugin does not support the case, or empty if it does.
    const std::string& refusal() const { return refusal_; }

    // "plugin:NAME"
    std::string kernel_name() const { return "plugin:" + plugin_.name(); }

    std::vector<BufferSpec> workspace(int rank) const override;
    void run(Execution& execution) const override;

    // Not left to a destructor: it can fail, and after another rank's error it could wait for ever.
    void destroy() const;

  private:
    int call(std::string_view what, const std::function<int()>& body) const;
    void require_ok(std::string_view what, int status) const;

    const Plugin& plugin_;
    PluginProblem problem_;
    double free_bytes_;
    void* state_ = nullptr;
    std::string refusal_;
};

}  // namespace rankcheck
