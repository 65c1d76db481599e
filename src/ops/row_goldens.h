// The goldens of an operator that can compute some rows of its outputs without the others.
#pragma once

#include <memory>

#include "ops/outputs.h"

namespace rankcheck {

// One of `count` equal pieces of a golden that several ranks compute together.
struct Part {
    int index = 0;
    int count = 1;
};

// Of one rank. Rows are those of the first axis, which its outputs share. It may keep what all rows need.
class RowGoldens {
  public:
    virtual ~RowGoldens() = default;

    // They have the shape of these rows, and the terms of that part of them.
    virtual Expectations expect(Range rows, Part part = {}) = 0;

    // What one rank adds to the first output, so that a report can say that it is missing. Empty if that is no sum.
    virtual std::vector<double> contribution(Range /*rows*/, int /*rank*/) { return {}; }

    // The one rank that all of these rows came from, or -1.
    virtual int source_of(Range /*rows*/) const { return -1; }
};

// What the outputs would be if the case had other keys.
struct Rival {
    std::string keys;
    std::unique_ptr<RowGoldens> goldens;
};

}  // namespace rankcheck
