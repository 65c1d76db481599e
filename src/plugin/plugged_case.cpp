#include "plugin/plugged_case.h"

#include <algorithm>

#include "kernels/copy.h"

namespace rankcheck {
namespace {

// The excerpts take turns in buffers of their own, since a plugin is promised that its buffers are aligned.
std::string excerpt_buffer(const std::string& name) {
    return name + " of a request alone";
}

}  // namespace

PluggedCase::PluggedCase(const Plugin& plugin, const Plan& plan, const PluginSite& site)
    : kernel_name_("plugin:" + plugin.name()), excerpts_(plan.op().excerpts()) {
    for (const OutputSpec& output : plan.op().outputs(site.rank)) {
        if (output.of_excerpts) joined_output_ = output.name;
    }
    descriptors_.emplace_back(plugin, plan, site, nullptr);
    for (const Excerpt& excerpt : excerpts_) {
        if (refusal().empty()) descriptors_.emplace_back(plugin, plan, site, &excerpt);
    }
}

std::vector<BufferSpec> PluggedCase::workspace(int /*rank*/) const {
    std::map<std::string, int64_t> sizes = {{"workspace", descriptors_[0].workspace_bytes()}};
    const auto need = [&](const std::string& name, int64_t bytes) {
        int64_t& size = sizes[excerpt_buffer(name)];
        size = std::max(size, bytes);
    };
    for (size_t i = 0; i < excerpts_.size(); ++i) {
        const Descriptor& descriptor = descriptors_[i + 1];
        need("workspace", descriptor.workspace_bytes());
        for (const rankcheck_tensor& output : descriptor.problem().outputs()) need(output.name, output.bytes);
        for (const rankcheck_tensor& input : descriptor.problem().inputs()) {
            if (excerpts_[i].input_rows.contains(input.name)) need(input.name, input.bytes);
        }
    }
    std::vector<BufferSpec> specs;
    specs.reserve(sizes.size());
    for (const auto& [name, bytes] : sizes) specs.push_back({name, bytes});
    return specs;
}

void PluggedCase::run(Execution& execution) const {
    void* stream = execution.hand_over(kernel_name_);
    descriptors_[0].run([&](const std::string& name) { return execution.buffer(name); }, stream);
    for (size_t i = 0; i < excerpts_.size(); ++i) run_excerpt(execution, excerpts_[i], descriptors_[i + 1], stream);
}

void PluggedCase::run_excerpt(Execution& execution, const Excerpt& excerpt, const Descriptor& descriptor,
                              void* stream) const {
    std::map<std::string, std::byte*> buffers = {{"workspace", execution.buffer(excerpt_buffer("workspace"))}};
    for (const rankcheck_tensor& input : descriptor.problem().inputs()) {
        std::byte* whole = buffers[input.name] = execution.buffer(input.name);
        if (!excerpt.input_rows.contains(input.name)) continue;
        const int64_t first = excerpt.input_rows.at(input.name).begin * (input.bytes / input.shape[0]);
        std::byte* own = buffers[input.name] = execution.buffer(excerpt_buffer(input.name));
        execution.launch("excerpt", kernels::CopyArgs{.source = whole + first, .target = own, .run = input.bytes});
    }
    for (const rankcheck_tensor& output : descriptor.problem().outputs()) {
        execution.poison(buffers[output.name] = execution.buffer(excerpt_buffer(output.name)), output.bytes);
    }
    descriptor.run([&](const std::string& name) { return buffers.at(name); }, stream);
    const rankcheck_tensor& output = descriptor.problem().outputs()[0];
    const int64_t first = excerpt.output_rows.begin * (output.bytes / output.shape[0]);
    execution.launch("excerpt", kernels::CopyArgs{.source = buffers.at(output.name),
                                                  .target = execution.buffer(joined_output_) + first,
                                                  .run = output.bytes});
}

void PluggedCase::destroy() const {
    for (const Descriptor& descriptor : descriptors_) descriptor.destroy();
}

}  // namespace rankcheck
