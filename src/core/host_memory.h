// How much memory the operating system would still give.
#pragma once

#include <string>

namespace rankcheck {

// A path in /dev, /proc or /sys, which RANKCHECK_SYSROOT moves for tests.
std::string system_path(const std::string& path);

// The bytes that this job may still take: the least of what the node has free and what its cgroup allows.
double available_host_memory();

// This process's own limit (ulimit -v), or infinity.
double address_space_limit();

// The lesser of the two.
double host_memory_limit();

}  // namespace rankcheck
