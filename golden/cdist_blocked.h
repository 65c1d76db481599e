// Distances for p = 0, 1, 2 and infinity, a tile at a time in vectors.
#pragma once

#include <functional>

#include "golden/cdist.h"

namespace rankcheck::golden::distances {

// Takes consecutive distances of one row, and the flat index of the first. Called from several threads at once.
using Sink = std::function<void(int64_t index, std::span<const double> distances)>;

// For finite inputs. Each distance takes the plain loops' operations in their order, and so has their bits.
void blocked(const CdistProblem& problem, const Sink& sink);

}  // namespace rankcheck::golden::distances
