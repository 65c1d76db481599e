// A loop over this process's cores.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <stop_token>

namespace rankcheck {

// Calls body(i) for every i below `count`, in any order, and rethrows an exception that one of them threw.
void parallel_for(int64_t count, const std::function<void(int64_t)>& body);

struct Stopped : std::exception {};

// Once `stop` is requested, a loop of the calling thread skips the rest of its work and throws Stopped.
void stop_loops_on(std::stop_token stop);

// Sets this process's thread count to an equal part of the cores that `processes` processes all run on, unless
// OMP_NUM_THREADS is set.
void divide_cores(int processes);

}  // namespace rankcheck
