// A plain fp32 all-reduce: over the MPI communicator on the CPU, and with -DWITH_NCCL over the NCCL one on CUDA.
//
//   mpicc -O2 -shared -fPIC -I PREFIX/include -DWITH_NCCL -I CUDA/include allreduce.c -o allreduce.so -lnccl
//   mpirun -n 4 rankcheck run --op quant_allreduce --set format=none --set dtype=fp32 --plugin allreduce.so
#include <limits.h>
#include <mpi.h>
#include <rankcheck/plugin.h>

#ifdef WITH_NCCL
#include <nccl.h>
#define BACKENDS (RANKCHECK_CPU | RANKCHECK_CUDA)
#else
#define BACKENDS RANKCHECK_CPU
#endif

static int64_t values_in(const rankcheck_problem* problem) {
    return problem->inputs[0].shape[0] * problem->inputs[0].shape[1];
}

static int create(const rankcheck_problem* problem, void** descriptor) {
    if (strcmp(problem->op, "quant_allreduce") != 0 || problem->dtype != RANKCHECK_FP32 ||
        strcmp(rankcheck_text(problem->keys, "format", ""), "none") != 0) {
        return rankcheck_answer(problem, RANKCHECK_UNSUPPORTED, "only quant_allreduce in fp32 with format none");
    }
    if (problem->backend == RANKCHECK_CUDA && problem->nccl_comm == NULL) {
        return rankcheck_answer(problem, RANKCHECK_UNSUPPORTED, "on CUDA it needs --transport nccl");
    }
    if (values_in(problem) > INT_MAX) return rankcheck_answer(problem, RANKCHECK_UNSUPPORTED, "MPI counts are ints");
    *descriptor = (void*)problem;
    return RANKCHECK_OK;
}

static int run(void* descriptor, void* workspace, void* const* outputs, const void* const* inputs, void* stream) {
    (void)workspace;
    (void)stream;
    const rankcheck_problem* problem = descriptor;
    const int count = (int)values_in(problem);
#ifdef WITH_NCCL
    if (problem->backend == RANKCHECK_CUDA) {
        const ncclResult_t status =
            ncclAllReduce(inputs[0], outputs[0], count, ncclFloat32, ncclSum, problem->nccl_comm, stream);
        if (status == ncclSuccess) return RANKCHECK_OK;
        return rankcheck_answer(problem, RANKCHECK_ERROR, ncclGetErrorString(status));
    }
#endif
    MPI_Comm group = *(const MPI_Comm*)problem->mpi_comm;
    if (MPI_Allreduce(inputs[0], outputs[0], count, MPI_FLOAT, MPI_SUM, group) == MPI_SUCCESS) return RANKCHECK_OK;
    return rankcheck_answer(problem, RANKCHECK_ERROR, "MPI_Allreduce failed");
}

const rankcheck_plugin rankcheck_entry = {
    .version = RANKCHECK_PLUGIN_VERSION,
    .backends = BACKENDS,
    .name = "allreduce",
    .create = create,
    .run = run,
};
