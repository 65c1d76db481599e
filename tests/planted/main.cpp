// Usage: planted SCENARIO right|wrong. Exits 1 with the reason if the run is caught out.
#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include "kernels/cuda/check.h"
#include "tests/planted/scenario.h"

namespace rankcheck {

void kernels::cuda::check(cudaError_t status, const char* /*what*/) {
    planted::ok(status);
}

void planted::ok(cudaError_t status) {
    if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

void planted::expect(bool data_is_right) {
    if (!data_is_right) throw std::runtime_error("wrong data");
}

int planted::own_rank() {
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

cudaStream_t planted::new_stream() {
    cudaStream_t stream = nullptr;
    ok(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

float* planted::on_device(const std::vector<float>& values) {
    void* memory = nullptr;
    ok(cudaMalloc(&memory, values.size() * sizeof(float)));
    ok(cudaMemcpyAsync(memory, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice, nullptr));
    ok(cudaStreamSynchronize(nullptr));
    return static_cast<float*>(memory);
}

std::vector<float> planted::from_device(const float* values, size_t count, cudaStream_t stream) {
    std::vector<float> result(count);
    ok(cudaMemcpyAsync(result.data(), values, count * sizeof(float), cudaMemcpyDeviceToHost, stream));
    ok(cudaStreamSynchronize(stream));
    return result;
}

}  // namespace rankcheck

int main(int argc, char** argv) {
    using namespace rankcheck::planted;
    if (argc != 3) return 2;
    MPI_Init(nullptr, nullptr);
    try {
        Scenarios all = kernel_scenarios();
        all.merge(runtime_scenarios());
        all.merge(nccl_scenarios());
        all.at(argv[1])(std::string(argv[2]) == "wrong");
    } catch (const std::exception& error) {
        std::fprintf(stderr, "caught: %s\n", error.what());
        std::_Exit(1);
    }
    MPI_Finalize();
}
