#include "core/progress.h"

#include <atomic>
#include <mutex>
#include <utility>

namespace rankcheck::progress {
namespace {

std::mutex board_mutex;
std::atomic<uint64_t> ticks;

// Never destroyed, since the watchdog reads it until the process is gone.
Snapshot& board() {
    static auto* const kBoard = new Snapshot;
    return *kBoard;
}

}  // namespace

Snapshot now() {
    const std::lock_guard lock(board_mutex);
    board().ticks = ticks;
    return board();
}

void tick() {
    // A lost update still changes the count, and a locked addition would slow every parallel loop.
    ticks.store(ticks.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
}

void enter_case(std::string_view name) {
    const std::lock_guard lock(board_mutex);
    board().case_name = name;
    tick();
}

void enter_step(std::string_view step) {
    const std::lock_guard lock(board_mutex);
    board().step = step;
    tick();
}

Doing::Doing(Activity activity, std::string_view what) {
    const std::lock_guard lock(board_mutex);
    outer_activity_ = std::exchange(board().activity, activity);
    outer_what_ = std::exchange(board().what, what);
    tick();
}

Doing::~Doing() {
    const std::lock_guard lock(board_mutex);
    board().activity = outer_activity_;
    board().what.swap(outer_what_);
    tick();
}

void turn_to(Activity activity, std::string_view what) {
    const std::lock_guard lock(board_mutex);
    board().activity = activity;
    board().what = what;
    tick();
}

}  // namespace rankcheck::progress
