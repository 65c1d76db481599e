// The verdict on a large case, for which a rank holds one block of an output and of its golden at a time.
#pragma once

#include "check/rank_check.h"
#include "comm/control.h"
#include "trial/trial.h"

namespace rankcheck {

// Collective, and otherwise as check_rank. `golden` is the rank's, with its row map, or empty if the operator has row
// goldens. It is left as it was.
std::vector<Assessment> check_in_blocks(Control& control, const Trial& trial, const Inputs& inputs,
                                        Expectations& golden, const Rules& rules);

}  // namespace rankcheck
