// How many ranks a capture has.
#pragma once

#include <string>

namespace rankcheck {

// The ranks for which a tensor name with {rank} names a file or a tensor. Refuses a gap, and none at all.
int count_ranks(const std::string& pattern);

}  // namespace rankcheck
