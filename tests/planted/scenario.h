// Small programs for the emulator, each of which can be run right or with one mistake.
#pragma once

#include <cuda_runtime_api.h>

#include <map>
#include <string>
#include <vector>

namespace rankcheck::planted {

// Throws, with the emulator's complaint or "wrong data", if the mistake is caught.
using Scenarios = std::map<std::string, void (*)(bool mistake)>;

Scenarios kernel_scenarios();
Scenarios runtime_scenarios();
Scenarios nccl_scenarios();  // for two ranks

void ok(cudaError_t status);
void expect(bool data_is_right);

int own_rank();
cudaStream_t new_stream();

// Uploaded and waited for.
float* on_device(const std::vector<float>& values);

// Waits for `stream` alone.
std::vector<float> from_device(const float* values, size_t count, cudaStream_t stream);

}  // namespace rankcheck::planted
