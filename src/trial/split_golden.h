// A golden that several ranks need, of which each computes a part.
#pragma once

#include "comm/control.h"
#include "ops/plan.h"

namespace rankcheck {

// Collective. Each of `workers` consecutive ranks computes a part, and gets the terms of all, end to end.
Expectations compute_in_parts(Control& control, int workers, const Plan& plan,
                              const std::function<Expectations(Part)>& compute);

// The same for the operator's whole golden, for Plan::expect_from.
Expectations compute_split_golden(Control& control, int workers, const Plan& plan, const Inputs& inputs);

}  // namespace rankcheck
