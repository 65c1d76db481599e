// The declarations that would explain a failure. One that only made it pass could hide a bug, so each must also have
// left its marks on the errors.
#pragma once

#include "check/sampled_rows.h"
#include "judge/diagnosis.h"

namespace rankcheck {

// Each returns declarations as the user would write them.

// Those that the golden can replay.
Names replayed_roundings(const JudgedOutput& output, const SampledOutput& worst);

// The others, for an operator that has samples.
Names sampled_roundings(const JudgedOutput& output, const SampledOutput& worst, const Diagnosis& diagnosis);

// For an output that has only a bound. Each try costs a whole golden.
Names bounded_roundings(const JudgedOutput& output, const Diagnosis& diagnosis);

// For the gradient of this name, where the operator has several. Each try costs a whole golden, and must pass them all.
Names gradient_roundings(const JudgedOutput& output, const std::string& name, const OutputValues& all,
                         const Diagnosis& diagnosis);

}  // namespace rankcheck
