#include "core/parallel.h"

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

}  // namespace rankcheck
