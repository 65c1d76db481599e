#include "core/host_memory.h"

#include <sys/resource.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace rankcheck {
namespace {

// The limits of a cgroup and of those above it, in version 2 or version 1.
double cgroup_limit() {
    double limit = HUGE_VAL;
    std::ifstream groups(system_path("/proc/self/cgroup"));
    for (std::string line; std::getline(groups, line);) {
        const bool unified = line.starts_with("0::");
        if (!unified && line.find(":memory:") == std::string::npos) continue;
        const std::string mount = system_path(unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory");
        for (std::filesystem::path group = line.substr(line.find(':', line.find(':') + 1) + 1);;
             group = group.parent_path()) {
            double bytes = 0;
            if (std::ifstream(mount + (group / (unified ? "memory.max" : "memory.limit_in_bytes")).string()) >> bytes) {
                limit = std::min(limit, bytes);
            }
            if (group == group.parent_path()) break;
        }
    }
    return limit;
}

}  // namespace

std::string system_path(const std::string& path) {
    const char* root = std::getenv("RANKCHECK_SYSROOT");
    return (root != nullptr ? root : "") + path;
}

double available_host_memory() {
    double available = HUGE_VAL;
    std::ifstream meminfo(system_path("/proc/meminfo"));
    for (std::string line; std::getline(meminfo, line);) {
        std::string label;
        double kibibytes = 0;
        if (std::istringstream(line) >> label >> kibibytes && label == "MemAvailable:") available = kibibytes * 1024;
    }
    return std::min(available, cgroup_limit());
}

double address_space_limit() {
    rlimit limit{};
    return getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY ? HUGE_VAL
                                                                                : static_cast<double>(limit.rlim_cur);
}

double host_memory_limit() {
    return std::min(available_host_memory(), address_space_limit());
}

}  // namespace rankcheck
