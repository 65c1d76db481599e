// Euclidean distances in fp32, fp16 and bf16, on a GPU. A thread computes one pair.
//
//   nvcc -O2 -shared -Xcompiler -fPIC -arch=native -I PREFIX/include cdist_cuda.cu -o cdist_cuda.so
//   rankcheck run cdist --plugin cdist_cuda.so
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <rankcheck/plugin.h>

#include <algorithm>
#include <cmath>

namespace {

constexpr int kThreads = 128;
constexpr int64_t kMostBlocks = 65536;

struct Points {
    int64_t rows;
    int64_t row_stride;
    int64_t column_stride;
};

struct Descriptor {
    const rankcheck_problem* problem;
    Points x1;
    Points x2;
    int64_t dim;
};

// The sum is in fp64, where the square of an fp32 value can neither overflow nor vanish.
template <class T>
__global__ void distances(Descriptor shape, const T* x1, const T* x2, T* out) {
    const int64_t first = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    for (int64_t pair = first; pair < shape.x1.rows * shape.x2.rows; pair += int64_t{gridDim.x} * blockDim.x) {
        const T* a = x1 + pair / shape.x2.rows * shape.x1.row_stride;
        const T* b = x2 + pair % shape.x2.rows * shape.x2.row_stride;
        double sum = 0;
        for (int64_t d = 0; d < shape.dim; ++d) {
            const double gap = double{float(a[d * shape.x1.column_stride])} - float(b[d * shape.x2.column_stride]);
            sum += gap * gap;
        }
        out[pair] = T(float(sqrt(sum)));
    }
}

template <class T>
cudaError_t launch(const Descriptor& shape, void* out, const void* const* inputs, void* stream) {
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(unsigned(std::min((shape.x1.rows * shape.x2.rows + kThreads - 1) / kThreads, kMostBlocks)));
    config.blockDim = dim3(kThreads);
    config.stream = static_cast<cudaStream_t>(stream);
    return cudaLaunchKernelEx(&config, distances<T>, shape, static_cast<const T*>(inputs[0]),
                              static_cast<const T*>(inputs[1]), static_cast<T*>(out));
}

Points points_of(const rankcheck_tensor& tensor) {
    return {tensor.shape[0], tensor.strides[0], tensor.strides[1]};
}

int create(const rankcheck_problem* problem, void** descriptor) {
    if (strcmp(problem->op, "cdist") != 0 || rankcheck_real(problem->keys, "p", 2) != 2) {
        return rankcheck_answer(problem, RANKCHECK_UNSUPPORTED, "only cdist with p = 2");
    }
    if (const cudaError_t status = cudaSetDevice(problem->device); status != cudaSuccess) {
        return rankcheck_answer(problem, RANKCHECK_ERROR, cudaGetErrorString(status));
    }
    const rankcheck_tensor* inputs = problem->inputs;
    *descriptor = new Descriptor{problem, points_of(inputs[0]), points_of(inputs[1]), inputs[0].shape[1]};
    return RANKCHECK_OK;
}

int run(void* descriptor, void* /*workspace*/, void* const* outputs, const void* const* inputs, void* stream) {
    const Descriptor& shape = *static_cast<const Descriptor*>(descriptor);
    const int dtype = shape.problem->dtype;
    const cudaError_t status = dtype == RANKCHECK_FP16   ? launch<__half>(shape, outputs[0], inputs, stream)
                               : dtype == RANKCHECK_BF16 ? launch<__nv_bfloat16>(shape, outputs[0], inputs, stream)
                                                         : launch<float>(shape, outputs[0], inputs, stream);
    if (status == cudaSuccess) return RANKCHECK_OK;
    return rankcheck_answer(shape.problem, RANKCHECK_ERROR, cudaGetErrorString(status));
}

int destroy(void* descriptor) {
    delete static_cast<Descriptor*>(descriptor);
    return RANKCHECK_OK;
}

}  // namespace

const rankcheck_plugin rankcheck_entry = {
    RANKCHECK_PLUGIN_VERSION, RANKCHECK_CUDA, "cdist-cuda", create, nullptr, run, destroy};
