#include "kernels/launch.h"

#include "kernels/cpu/run.h"
#include "kernels/cuda/run.h"

namespace rankcheck::kernels {

std::string_view launch(Device& device, const Call& call) {
    const auto on_backend = [&](const auto& args) {
        return device.backend() == Backend::Cuda ? cuda::run(args, device.stream()) : cpu::run(args);
    };
    return std::visit(on_backend, call);
}

}  // namespace rankcheck::kernels
