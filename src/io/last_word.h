// Keeps a job's main thread and its watchdog from writing the same results at once.
#pragma once

#include <chrono>
#include <mutex>

namespace rankcheck {

class LastWord {
  public:
    // For the main thread. It never returns once the watchdog has taken over.
    [[nodiscard]] std::unique_lock<std::timed_mutex> hold() { return std::unique_lock(mutex_); }

    // For the watchdog, which then ends the process. False if the main thread is stuck in the middle of writing.
    bool take_over() { return mutex_.try_lock_for(std::chrono::seconds(1)); }

  private:
    std::timed_mutex mutex_;
};

}  // namespace rankcheck
