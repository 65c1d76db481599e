#include "tests/planted/scenario.h"

namespace rankcheck::planted {
namespace {

void no_stream_wait(bool mistake) {
    cudaStream_t stream = new_stream();
    float result = 0;
    ok(cudaMemcpyAsync(&result, on_device({1}), sizeof result, cudaMemcpyDeviceToHost, stream));
    if (!mistake) ok(cudaStreamSynchronize(stream));
    expect(result == 1);
}

void wrong_stream(bool mistake) {
    cudaStream_t writer = new_stream();
    cudaStream_t reader = new_stream();
    float* value = on_device({1});
    cudaEvent_t written = nullptr;
    ok(cudaEventCreate(&written));
    ok(cudaMemsetAsync(value, 0, sizeof(float), writer));
    ok(cudaEventRecord(written, writer));
    if (!mistake) ok(cudaStreamWaitEvent(reader, written, 0));
    expect(from_device(value, 1, reader)[0] == 0);
}

void fresh_memory(bool mistake) {
    void* memory = nullptr;
    ok(cudaMalloc(&memory, sizeof(float)));
    if (!mistake) ok(cudaMemsetAsync(memory, 0, sizeof(float), nullptr));
    expect(from_device(static_cast<float*>(memory), 1, nullptr)[0] == 0);
}

void copy_too_long(bool mistake) {
    expect(from_device(on_device({1, 2}), mistake ? 3 : 2, nullptr)[1] == 2);
}

void use_after_free(bool mistake) {
    float* value = on_device({1});
    if (mistake) ok(cudaFree(value));
    expect(from_device(value, 1, nullptr)[0] == 1);
}

void host_access(bool mistake) {
    const float* value = on_device({1});
    expect((mistake ? *value : from_device(value, 1, nullptr)[0]) == 1);
}

}  // namespace

Scenarios runtime_scenarios() {
    return {{"no-stream-wait", no_stream_wait}, {"wrong-stream", wrong_stream},     {"fresh-memory", fresh_memory},
            {"copy-too-long", copy_too_long},   {"use-after-free", use_after_free}, {"host-access", host_access}};
}

}  // namespace rankcheck::planted
