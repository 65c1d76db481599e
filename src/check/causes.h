// Causes of a failure that only the case itself can show, at the cost of further goldens of a few rows.
#pragma once

#include "check/assessment.h"
#include "check/sampled_rows.h"

namespace rankcheck {

// For a first output that is outside its derived limits. Names a rank whose contribution is missing or doubled, or a
// mistake in logic. Failing those, and if `with_hints`, it names the roundings that the errors look like.
void find_causes(Assessment& row, const JudgedOutput& output, bool with_hints);

// For the first gradient that is outside its limits: the roundings that the errors of all three look like.
void find_gradient_hints(Assessment& row, const JudgedOutput& output, const OutputValues& all);

}  // namespace rankcheck
