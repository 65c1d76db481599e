// Ring attention in fp32 on the CPU, over the MPI communicator. Its mask goes by each token's place in the sequence.
//
//   mpicc -O2 -shared -fPIC -I PREFIX/include ring_attention.c -o ring_attention.so -lm
//   mpirun -n 4 rankcheck run --op ring_attention --set dtype=fp32 --set layout=zigzag --plugin ring_attention.so
#include <limits.h>
#include <math.h>
#include <mpi.h>
#include <rankcheck/plugin.h>

static int has_layout(const rankcheck_problem* problem, const char* name) {
    return strcmp(rankcheck_text(problem->keys, "layout", ""), name) == 0;
}

static int create(const rankcheck_problem* problem, void** descriptor) {
    const rankcheck_value* keys = problem->keys;
    if (strcmp(problem->op, "ring_attention") != 0 || problem->dtype != RANKCHECK_FP32 ||
        rankcheck_integer(keys, "ulysses_degree", 1) != 1 || rankcheck_real(keys, "softcap", 0) != 0 ||
        rankcheck_find(keys, "window") || problem->rows[problem->rank] != problem->rows[0] ||
        problem->inputs[1].bytes > INT_MAX / 2) {
        return rankcheck_answer(problem, RANKCHECK_UNSUPPORTED, "only a plain ring in fp32, with equal shards");
    }
    *descriptor = (void*)problem;
    return RANKCHECK_OK;
}

// A block of K and V, and each row's log-sum-exp so far, in fp64.
static int workspace_of(void* descriptor, size_t* bytes) {
    const rankcheck_problem* problem = descriptor;
    const int64_t* shape = problem->inputs[0].shape;
    *bytes = 2 * problem->inputs[1].bytes + (size_t)(shape[0] * shape[1]) * sizeof(double);
    return RANKCHECK_OK;
}

// Without Ulysses, transformer_engine is zigzag.
static int64_t position_of(const rankcheck_problem* problem, int rank, int64_t token) {
    const int64_t chunk = problem->rows[0] / 2;
    if (has_layout(problem, "contiguous")) return rank * problem->rows[0] + token;
    if (has_layout(problem, "striped")) return token * problem->ranks + rank;
    return token < chunk ? rank * chunk + token : (2 * problem->ranks - 2 - rank) * chunk + token;
}

// Merges the keys of rank `owner` into the output, one at a time.
static void attend(const rankcheck_problem* problem, int owner, const float* q, const float* k, const float* v,
                   double* lse, float* out) {
    const int64_t* shape = problem->inputs[0].shape;  // tokens, heads, head_dim
    const int64_t kv_heads = problem->inputs[1].shape[1];
    const int64_t dim = shape[2];
    const int64_t causal = rankcheck_integer(problem->keys, "causal", 0);
    for (int64_t row = 0; row < shape[0] * shape[1]; ++row) {
        for (int64_t j = 0; j < shape[0]; ++j) {
            if (causal && position_of(problem, owner, j) > position_of(problem, problem->rank, row / shape[1])) break;
            const int64_t key = (j * kv_heads + row % shape[1] / (shape[1] / kv_heads)) * dim;
            double score = 0;
            for (int64_t d = 0; d < dim; ++d) score += q[row * dim + d] * k[key + d];
            score *= rankcheck_real(problem->keys, "scale", 1);
            lse[row] = fmax(lse[row], score) + log1p(exp(-fabs(lse[row] - score)));
            const float share = (float)exp(score - lse[row]);
            for (int64_t d = 0; d < dim; ++d) out[row * dim + d] += share * (v[key + d] - out[row * dim + d]);
        }
    }
}

static int run(void* descriptor, void* workspace, void* const* outputs, const void* const* inputs, void* stream) {
    (void)stream;
    const rankcheck_problem* problem = descriptor;
    const int ranks = problem->ranks;
    const size_t bytes = problem->inputs[1].bytes;
    float* k = memcpy(workspace, inputs[1], bytes);
    const float* v = memcpy((char*)workspace + bytes, inputs[2], bytes);
    double* lse = (double*)((char*)workspace + 2 * bytes);
    for (int64_t row = 0; row < problem->inputs[0].shape[0] * problem->inputs[0].shape[1]; ++row) lse[row] = -INFINITY;
    memset(outputs[0], 0, problem->outputs[0].bytes);
    for (int step = 0; step < ranks; ++step) {
        if (step > 0 && MPI_Sendrecv_replace(k, (int)(2 * bytes), MPI_BYTE, (problem->rank + 1) % ranks, 0,
                                             (problem->rank + ranks - 1) % ranks, 0,
                                             *(const MPI_Comm*)problem->mpi_comm, MPI_STATUS_IGNORE) != MPI_SUCCESS) {
            return rankcheck_answer(problem, RANKCHECK_ERROR, "MPI_Sendrecv_replace failed");
        }
        attend(problem, (problem->rank + ranks - step) % ranks, inputs[0], k, v, lse, outputs[0]);
    }
    return RANKCHECK_OK;
}

const rankcheck_plugin rankcheck_entry = {
    .version = RANKCHECK_PLUGIN_VERSION,
    .backends = RANKCHECK_CPU,
    .name = "ring-attention",
    .create = create,
    .workspace = workspace_of,
    .run = run,
};
