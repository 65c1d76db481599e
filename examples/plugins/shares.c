// A plain fp32 reduce-scatter and all-gather over the MPI communicator, with shares that may be uneven or empty.
//
//   mpicc -O2 -shared -fPIC -I PREFIX/include shares.c -o shares.so
//   mpirun -n 3 rankcheck run --op quant_allgather --set format=none --set dtype=fp32 --plugin shares.so
#include <limits.h>
#include <mpi.h>
#include <rankcheck/plugin.h>

static int gathers(const rankcheck_problem* problem) {
    return strcmp(problem->op, "quant_allgather") == 0;
}

static int create(const rankcheck_problem* problem, void** descriptor) {
    if ((!gathers(problem) && strcmp(problem->op, "quant_reduce_scatter") != 0) || problem->dtype != RANKCHECK_FP32 ||
        strcmp(rankcheck_text(problem->keys, "format", ""), "none") != 0 ||
        problem->inputs[0].bytes + problem->outputs[0].bytes > INT_MAX) {
        return rankcheck_answer(problem, RANKCHECK_UNSUPPORTED, "only reduce-scatter and all-gather in plain fp32");
    }
    *descriptor = (void*)problem;
    return RANKCHECK_OK;
}

// Each rank's number of values, and then where they start.
static int workspace_of(void* descriptor, size_t* bytes) {
    *bytes = 2 * sizeof(int) * (size_t)((const rankcheck_problem*)descriptor)->ranks;
    return RANKCHECK_OK;
}

static int run(void* descriptor, void* workspace, void* const* outputs, const void* const* inputs, void* stream) {
    (void)stream;
    const rankcheck_problem* problem = descriptor;
    MPI_Comm group = *(const MPI_Comm*)problem->mpi_comm;
    const rankcheck_tensor* share = gathers(problem) ? &problem->inputs[0] : &problem->outputs[0];
    const int own = (int)(share->shape[0] * share->shape[1]);
    int* counts = workspace;
    int* starts = counts + problem->ranks;
    int status = MPI_Allgather(&own, 1, MPI_INT, counts, 1, MPI_INT, group);
    for (int rank = 0; rank < problem->ranks; ++rank) {
        starts[rank] = rank == 0 ? 0 : starts[rank - 1] + counts[rank - 1];
    }
    if (status == MPI_SUCCESS) {
        status = gathers(problem)
                     ? MPI_Allgatherv(inputs[0], own, MPI_FLOAT, outputs[0], counts, starts, MPI_FLOAT, group)
                     : MPI_Reduce_scatter(inputs[0], outputs[0], counts, MPI_FLOAT, MPI_SUM, group);
    }
    return status == MPI_SUCCESS ? RANKCHECK_OK : rankcheck_answer(problem, RANKCHECK_ERROR, "MPI failed");
}

const rankcheck_plugin rankcheck_entry = {
    .version = RANKCHECK_PLUGIN_VERSION,
    .backends = RANKCHECK_CPU,
    .name = "shares",
    .create = create,
    .workspace = workspace_of,
    .run = run,
};
