// Takes the place of kernels/cuda/ in a CPU-only build.
#include "core/error.h"
#include "kernels/cuda/run.h"
#include "kernels/device.h"
#include "kernels/gpu_facts.h"

namespace rankcheck {
namespace {

[[noreturn]] void not_built() {
    could_not_run("this build has no CUDA backend");
}

}  // namespace

CudaProbe probe_cuda() {
    return {.failure = "this build has no CUDA backend"};
}

CudaBuild cuda_build() {
    return {};
}

GpuFacts gpu_facts(int /*index*/) {
    not_built();
}

std::unique_ptr<Device> open_cuda_device(int /*index*/) {
    not_built();
}

namespace kernels::cuda {

std::string_view run(const CopyArgs& /*args*/, void* /*stream*/) {
    not_built();
}

std::string_view run(const QuantizeArgs& /*args*/, void* /*stream*/) {
    not_built();
}

std::string_view run(const SumArgs& /*args*/, void* /*stream*/) {
    not_built();
}

std::string_view run(const AttentionArgs& /*args*/, void* /*stream*/) {
    not_built();
}

std::string_view run(const CdistArgs& /*args*/, void* /*stream*/) {
    not_built();
}

}  // namespace kernels::cuda
}  // namespace rankcheck
