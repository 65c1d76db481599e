// How many threads a rank gets.
#include "core/cores.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>
#include <filesystem>
#include <fstream>

namespace rankcheck {
namespace {

TEST(Cores, AreSharedOnlyAmongThoseWhoMayRunOnThem) {
    EXPECT_EQ(threads_for({1, 1, 1, 1, 1, 1}, {3, 3, 3, 3, 3, 3}, HUGE_VAL), 2);
    EXPECT_EQ(threads_for({1, 1, 1, 1, 0, 0}, {1, 1, 1, 1, 1, 1}, HUGE_VAL), 4);
    EXPECT_EQ(threads_for({1, 1, 1, 1, 0, 0}, {1, 1, 2, 2, 1, 1}, HUGE_VAL), 3);
    EXPECT_EQ(threads_for({1, 1, 1, 0, 0, 0}, {2, 2, 2, 0, 0, 0}, HUGE_VAL), 1);
    EXPECT_EQ(threads_for({1, 1}, {8, 8}, HUGE_VAL), 1);
    EXPECT_EQ(threads_for({1, 1, 1, 1}, {1, 1, 1, 1}, 2.5), 2);
    EXPECT_EQ(threads_for({1, 1, 1, 1}, {1, 1, 1, 1}, 0.1), 1);
}

TEST(Cores, QuotaIsTheLeastOnTheWayToTheRoot) {
    const std::filesystem::path root = testing::TempDir() + "cores-" + std::to_string(getpid());
    const auto write = [&](const std::string& path, const char* text) {
        std::filesystem::create_directories((root / path).parent_path());
        std::ofstream(root / path) << text;
    };
    EXPECT_EQ(cpu_quota(root), HUGE_VAL);
    write("proc/self/cgroup", "0::/job/step\n");
    write("sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
    EXPECT_EQ(cpu_quota(root), HUGE_VAL);
    write("sys/fs/cgroup/job/cpu.max", "350000 100000\n");
    EXPECT_EQ(cpu_quota(root), 3.5);

    write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/job\n");
    write("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "-1\n");
    write("sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000\n");
    EXPECT_EQ(cpu_quota(root), HUGE_VAL);
    write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n");
    write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "50000\n");
    EXPECT_EQ(cpu_quota(root), 2);
    std::filesystem::remove_all(root);
}

}  // namespace
}  // namespace rankcheck
