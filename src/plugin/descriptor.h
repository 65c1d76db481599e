// A plugin's life for one problem on one rank. Whatever goes wrong in a call is an Error that names the plugin and the
// call.
#pragma once

#include "plugin/library.h"
#include "plugin/problem.h"

namespace rankcheck {

class Descriptor {
  public:
    // Calls create, which may talk to other ranks. `excerpt` is null for the whole case.
    Descriptor(const Plugin& plugin, const Plan& plan, const PluginSite& site, const Excerpt* excerpt);

    // Why the plugin does not support the problem, or empty if it does.
    const std::string& refusal() const { return refusal_; }
    const PluginProblem& problem() const { return problem_; }

    int64_t workspace_bytes() const;

    // `buffer` gives the memory of each of the problem's tensors, and of "workspace".
    void run(const std::function<std::byte*(const std::string& name)>& buffer, void* stream) const;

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
