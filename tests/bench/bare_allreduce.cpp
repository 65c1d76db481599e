// MPI's own sum of 64 MiB of floats with nothing around it. Prints the mean seconds of each form as JSON.
#include <mpi.h>

#include <cstdio>
#include <vector>

#include "core/huge_pages.h"

namespace {

constexpr int kFloatCount = 1 << 24;
constexpr int kTimedCalls = 20;

void all_reduce_once(const void* own, float* sum, bool blocking) {
    if (blocking) {
        MPI_Allreduce(own, sum, kFloatCount, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        return;
    }
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(own, sum, kFloatCount, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

// In the same pages as rankcheck's buffers.
std::vector<float> all_ones() {
    std::vector<float> values;
    values.reserve(kFloatCount);
    rankcheck::prefer_huge_pages(values.data(), kFloatCount * sizeof(float));
    values.resize(kFloatCount, 1);
    return values;
}

double mean_seconds(bool blocking, bool in_place) {
    const std::vector<float> own = all_ones();
    std::vector<float> sum = all_ones();
    const void* source = in_place ? MPI_IN_PLACE : own.data();
    all_reduce_once(source, sum.data(), blocking);
    MPI_Barrier(MPI_COMM_WORLD);
    const double began = MPI_Wtime();
    for (int i = 0; i < kTimedCalls; ++i) all_reduce_once(source, sum.data(), blocking);
    return (MPI_Wtime() - began) / kTimedCalls;
}

}  // namespace

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const double seconds[] = {mean_seconds(true, false), mean_seconds(true, true), mean_seconds(false, false),
                              mean_seconds(false, true)};
    if (rank == 0) {
        std::printf(
            R"({"MPI_Allreduce": %g, "MPI_Allreduce in place": %g, "MPI_Iallreduce": %g, "MPI_Iallreduce in place": %g})"
            "\n",
            seconds[0], seconds[1], seconds[2], seconds[3]);
    }
    MPI_Finalize();
}
