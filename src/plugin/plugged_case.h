// A plugin in place of an operator: one descriptor for the case, and one for each of its excerpts.
#pragma once

#include <deque>

#include "plugin/descriptor.h"

namespace rankcheck {

class PluggedCase final : public Implementation {
  public:
    // Calls create, which may talk to other ranks.
    PluggedCase(const Plugin& plugin, const Plan& plan, const PluginSite& site);

    // Why the plugin does not support the case, or empty if it does.
    const std::string& refusal() const { return descriptors_.back().refusal(); }

    // "plugin:NAME"
    const std::string& kernel_name() const { return kernel_name_; }

    std::vector<BufferSpec> workspace(int rank) const override;
    void run(Execution& execution) const override;
    void destroy() const;

  private:
    void run_excerpt(Execution& execution, const Excerpt& excerpt, const Descriptor& descriptor, void* stream) const;

    std::string kernel_name_;
    std::vector<Excerpt> excerpts_;
    std::string joined_output_;
    std::deque<Descriptor> descriptors_;  // the case's comes first
};

}  // namespace rankcheck
