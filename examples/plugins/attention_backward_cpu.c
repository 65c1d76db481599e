// Attention's gradients in fp32 on the CPU, from the forward pass's output and log-sum-exp.
//
//   cc -O2 -shared -fPIC -I PREFIX/include attention_backward_cpu.c -o attention_backward_cpu.so -lm
//   rankcheck run --op attention_backward --set dtype=fp32 --plugin attention_backward_cpu.so
#include <math.h>
#include <rankcheck/plugin.h>

enum { Q, K, V, DOUT, OUT, LSE, INPUTS };

static int create(const rankcheck_problem* problem, void** descriptor) {
    const rankcheck_value* keys = problem->keys;
    if (strcmp(problem->op, "attention_backward") != 0 || problem->dtype != RANKCHECK_FP32 ||
        problem->input_count != INPUTS || rankcheck_real(keys, "softcap", 0) != 0 || rankcheck_find(keys, "window") ||
        rankcheck_find(keys, "cu_seqlens")) {
        return rankcheck_answer(problem, RANKCHECK_UNSUPPORTED, "only attention_backward in fp32, causal or unmasked");
    }
    *descriptor = (void*)problem;
    return RANKCHECK_OK;
}

static float dot(const float* a, const float* b, int64_t dim) {
    float sum = 0;
    for (int64_t d = 0; d < dim; ++d) sum += a[d] * b[d];
    return sum;
}

static int run(void* descriptor, void* workspace, void* const* outputs, const void* const* inputs, void* stream) {
    (void)workspace;
    (void)stream;
    const rankcheck_problem* problem = descriptor;
    const float* const* in = (const float* const*)inputs;
    float* const* gradients = (float* const*)outputs;  // in the order of their inputs
    const int64_t* shape = problem->inputs[Q].shape;   // batch, tokens, heads, head_dim
    const rankcheck_tensor* k = &problem->inputs[K];
    const int64_t dim = shape[3];
    const float scale = (float)rankcheck_real(problem->keys, "scale", 1);
    for (int i = Q; i <= V; ++i) memset(gradients[i], 0, problem->outputs[i].bytes);
    for (int64_t row = 0; row < shape[0] * shape[1] * shape[2]; ++row) {
        const int64_t batch = row / shape[2] / shape[1];
        const int64_t token = row / shape[2] % shape[1];
        const int64_t head = row % shape[2];
        const int64_t at = row * dim;
        const int64_t hidden = rankcheck_integer(problem->keys, "causal", 0) ? shape[1] - 1 - token : 0;
        const float lse = in[LSE][(batch * shape[2] + head) * shape[1] + token];
        const float delta = dot(in[DOUT] + at, in[OUT] + at, dim);
        for (int64_t j = 0; j < k->shape[1] - hidden; ++j) {
            const int64_t key = batch * k->strides[0] + j * k->strides[1] + head / (shape[2] / k->shape[2]) * dim;
            const float p = expf(scale * dot(in[Q] + at, in[K] + key, dim) - lse);
            const float ds = scale * p * (dot(in[DOUT] + at, in[V] + key, dim) - delta);
            for (int64_t d = 0; d < dim; ++d) {
                gradients[Q][at + d] += ds * in[K][key + d];
                gradients[K][key + d] += ds * in[Q][at + d];
                gradients[V][key + d] += p * in[DOUT][at + d];
            }
        }
    }
    return RANKCHECK_OK;
}

const char* const rankcheck_outputs[] = {"dq", "dk", "dv", NULL};

const rankcheck_plugin rankcheck_entry = {
    .version = RANKCHECK_PLUGIN_VERSION,
    .backends = RANKCHECK_CPU,
    .name = "attention-backward-cpu",
    .create = create,
    .run = run,
};
