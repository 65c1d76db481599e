// What a rank finds when it examines its own part of a failed run, and whom that points to.
#pragma once

#include <cstdint>
#include <vector>

#include "check/suspect.h"
#include "core/text.h"

namespace rankcheck {

// The digest of all that went between two ranks in one direction, as one end has it.
struct LinkDigest {
    int peer = 0;  // in the job
    uint64_t digest = 0;
};

struct Evidence {
    int rank = 0;
    bool failed = false;
    std::vector<Suspect> findings;   // about this rank's own memory and stages
    bool memory_changed = false;     // one of them is an input or a guard band that was written
    std::vector<Suspect> unchecked;  // stages that could be neither blamed nor cleared
    // Wrong results that count only if no rank has a finding and no link is bad, since wrong data would explain them.
    std::vector<Suspect> unless_misled;
    std::vector<LinkDigest> sent;
    std::vector<LinkDigest> received;
    bool arrivals_right = false;  // its verdict covers every byte that it received, and is a pass
    bool library_summed = false;  // the transport added the values, so no stage check covers the sum
};

struct Blame {
    std::vector<Suspect> suspects;   // empty where the evidence does not decide
    std::vector<Suspect> unchecked;  // then: the stages in which the error may still have begun
    bool data_changed = false;       // in memory or on a link, which no declared arithmetic excuses
};

// From the evidence of one group's ranks. `hosts` has the host of each rank of the job.
Blame name_suspects(std::vector<Evidence> group, const Names& hosts);

}  // namespace rankcheck
