#include "core/parallel.h"

#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <exception>

#include "core/progress.h"

namespace rankcheck {

void parallel_for(int64_t count, const std::function<void(int64_t)>& body) {
    std::exception_ptr failure;
#pragma omp parallel for schedule(guided) if (count > 1)
    for (int64_t i = 0; i < count; ++i) {
        try {
            body(i);
            progress::tick();
        } catch (...) {
#pragma omp critical
            failure = std::current_exception();
        }
    }
    if (failure) std::rethrow_exception(failure);
}

void share_cores(int processes) {
    if (std::getenv("OMP_NUM_THREADS") != nullptr) return;
    const auto share = static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN) / processes);
    omp_set_num_threads(std::clamp(share, 1, omp_get_num_procs()));
}

}  // namespace rankcheck
