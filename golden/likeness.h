// How alike the rows of a matrix are. Rounding errors that weigh alike rows move all channels together.
#pragma once

#include <cstdint>
#include <span>

namespace rankcheck::golden {

// The mean squared cosine between two rows, estimated from some of them.
double likeness_of(std::span<const float> rows, int64_t dim);

// The same between a row and the next.
double likeness_of_neighbours(std::span<const float> rows, int64_t dim);

}  // namespace rankcheck::golden
