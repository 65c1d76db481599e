// Euclidean distances in fp32, on the CPU.
//
//   cc -O2 -shared -fPIC -I PREFIX/include cdist_cpu.c -o cdist_cpu.so -lm
//   rankcheck run cdist --plugin cdist_cpu.so
#include <math.h>
#include <rankcheck/plugin.h>

static int create(const rankcheck_problem* problem, void** descriptor) {
    if (strcmp(problem->op, "cdist") != 0 || problem->dtype != RANKCHECK_FP32 ||
        rankcheck_real(problem->keys, "p", 2) != 2) {
        return rankcheck_answer(problem, RANKCHECK_UNSUPPORTED, "only cdist in fp32 with p = 2");
    }
    *descriptor = (void*)problem;
    return RANKCHECK_OK;
}

static double element(const rankcheck_tensor* tensor, const float* data, int64_t row, int64_t column) {
    return data[row * tensor->strides[0] + column * tensor->strides[1]];
}

static int run(void* descriptor, void* workspace, void* const* outputs, const void* const* inputs, void* stream) {
    (void)workspace;
    (void)stream;
    const rankcheck_problem* problem = descriptor;
    const rankcheck_tensor* x1 = &problem->inputs[0];
    const rankcheck_tensor* x2 = &problem->inputs[1];
    float* out = outputs[0];
    for (int64_t i = 0; i < x1->shape[0]; ++i) {
        for (int64_t j = 0; j < x2->shape[0]; ++j) {
            double sum = 0;
            for (int64_t d = 0; d < x1->shape[1]; ++d) {
                const double gap = element(x1, inputs[0], i, d) - element(x2, inputs[1], j, d);
                sum += gap * gap;
            }
            out[i * x2->shape[0] + j] = (float)sqrt(sum);
        }
    }
    return RANKCHECK_OK;
}

const rankcheck_plugin rankcheck_entry = {
    .version = RANKCHECK_PLUGIN_VERSION,
    .backends = RANKCHECK_CPU,
    .name = "cdist-cpu",
    .create = create,
    .run = run,
};
