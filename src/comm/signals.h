// The signals that a rank notes for its watchdog instead of dying at once.
#pragma once

#include <string>

namespace rankcheck {

// A thread that crashes waits in its handler, so that the watchdog can still name the rank.
void catch_signals();

// Each is 0 until one has come.
int crash_signal();
int ending_signal();  // SIGTERM or SIGINT

// SIGUSR1: end after the current case.
bool stop_was_requested();

// The process exits with `status` after so many seconds, whatever its threads are doing.
void exit_within(unsigned seconds, int status);

std::string signal_name(int signal);

}  // namespace rankcheck
