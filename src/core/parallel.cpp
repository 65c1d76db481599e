#include "core/parallel.h"

#include <exception>
#include <utility>

#include "core/progress.h"

namespace rankcheck {
namespace {

thread_local std::stop_token own_stop;

}  // namespace

void stop_loops_on(std::stop_token stop) {
    own_stop = std::move(stop);
}

void parallel_for(int64_t count, const std::function<void(int64_t)>& body) {
    const std::stop_token stop = own_stop;
    std::exception_ptr failure;
#pragma omp parallel for schedule(guided) if (count > 1)
    for (int64_t i = 0; i < count; ++i) {
        if (stop.stop_requested()) continue;
        try {
            body(i);
            progress::tick();
        } catch (...) {
#pragma omp critical
            failure = std::current_exception();
        }
    }
    if (stop.stop_requested()) throw Stopped();
    if (failure) std::rethrow_exception(failure);
}

}  // namespace rankcheck
