// The steps of the collectives, each written once for all devices and transports.
#pragma once

#include "ops/collective_shape.h"

namespace rankcheck {

std::vector<BufferSpec> collective_workspace(const CollectiveShape& shape, int rank);

// Reads the buffer "x", and "scales" too if pre-quantized.
void run_collective(const CollectiveShape& shape, Execution& execution, std::byte* out);

}  // namespace rankcheck
