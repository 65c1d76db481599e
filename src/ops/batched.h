// The key `batch`, which gives an operator of one sequence a leading axis of independent ones.
#pragma once

#include "ops/registry.h"

namespace rankcheck {

KeyHelp batch_key();

// The operator that `make` makes, with a batch axis if the key or the file of `first_input` has one. Without that
// axis, the file has three.
std::unique_ptr<Operator> with_batch_axis(Description& description, const std::string& first_input,
                                          std::unique_ptr<Operator> (*make)(Description&));

}  // namespace rankcheck
