#include <omp.h>

#include <algorithm>
#include <cfenv>
#include <future>

#include "core/parallel.h"
#include "python/binding/binding.h"

namespace rankcheck::python {

// The work gets a thread of its own, since only the caller's may run signal handlers. That thread's OpenMP team ends
// with it, so a process that was forked after a check can check again.
void run_interruptibly(double values, const std::function<void()>& work) {
    // Some milliseconds of work, which is as long as a thread may wait for a core that the caller's framework holds.
    constexpr double kValuesForAThread = 1 << 19;
    constexpr std::chrono::milliseconds kPause(20);
    const std::stop_source stop;
    std::future<void> done = std::async(std::launch::async, [&] {
        std::fesetenv(FE_DFL_ENV);  // the caller may flush subnormal numbers, as torch.set_flush_denormal does
        omp_set_num_threads(static_cast<int>(std::clamp<double>(values / kValuesForAThread, 1, omp_get_max_threads())));
        stop_loops_on(stop.get_token());
        work();
    });
    const auto is_done = [&] {
        const nb::gil_scoped_release others_may_run;
        return done.wait_for(kPause) == std::future_status::ready;
    };
    while (!is_done()) {
        if (!stop.stop_requested() && PyErr_CheckSignals() != 0) stop.request_stop();
    }
    if (stop.stop_requested()) throw nb::python_error();
    done.get();
}

}  // namespace rankcheck::python
