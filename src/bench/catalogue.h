// The collectives, types and operators of nccl-tests, under its names and with its sizes and bandwidth factors.
#pragma once

#include <string>
#include <vector>

#include "comm/collectives.h"
#include "core/text.h"

namespace rankcheck {

struct CollectiveType {
    enum class Factor { One, Once, Twice };  // of (n - 1) / n

    std::string name;
    Collective kind;
    Factor factor;
    bool reduces = false;
    bool rooted = false;
    bool sends_blocks = false;  // one for each rank, and not just one
    bool receives_blocks = false;

    // Elements in a block, for a requested size.
    int64_t count_for(int64_t bytes, DType dtype, int ranks) const;
    int blocks(int ranks) const { return sends_blocks || receives_blocks ? ranks : 1; }
};

double bus_factor(CollectiveType::Factor factor, int ranks);

const std::vector<CollectiveType>& collective_types();

// Takes "all_reduce", "AllReduce", "all-reduce" and "all_reduce_perf" alike.
bool same_collective(std::string_view a, std::string_view b);

const std::vector<DType>& bench_dtypes();
std::string bench_name(DType dtype);

// In the order of Reduction.
const Names& reduction_names();

}  // namespace rankcheck
