// Turns a CUDA runtime status into an Error.
#pragma once

#include <cuda_runtime_api.h>

namespace rankcheck::kernels::cuda {

void check(cudaError_t status, const char* what);

}  // namespace rankcheck::kernels::cuda
