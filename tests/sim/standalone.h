// Given to a host compiler with -include, this runs CUDA code that knows nothing of the emulator, such as a plugin.
// The code must launch with cudaLaunchKernelEx, since only nvcc reads <<<...>>>.
#pragma once

#include <cuda_runtime.h>

#include <tuple>
#include <utility>

#include "tests/sim/include/kernels/cuda/ptx.cuh"

namespace rankcheck::sim {

template <class... Parameters, class... Arguments>
cudaError_t launch_with_config(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Arguments&&... arguments) {
    const dim3 grid = config->gridDim;
    const dim3 block = config->blockDim;
    if (grid.y != 1 || grid.z != 1 || block.y != 1 || block.z != 1 || config->numAttrs != 0) {
        return cudaErrorInvalidConfiguration;
    }
    const std::tuple<Parameters...> copies(std::forward<Arguments>(arguments)...);
    return launch({"the kernel of cudaLaunchKernelEx", grid.x, block.x, config->dynamicSmemBytes,
                   [kernel, copies] { std::apply(kernel, copies); }},
                  config->stream);
}

}  // namespace rankcheck::sim

#define cudaLaunchKernelEx rankcheck::sim::launch_with_config
