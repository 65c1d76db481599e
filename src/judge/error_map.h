// A coarse picture of where in an output the errors lie.
#pragma once

#include <span>

#include "core/expectation.h"

namespace rankcheck {

// The tensor as a matrix, its first half of axes down and the rest across, in at most 32 by 64 cells.
struct ErrorMap {
    std::string row_axes;  // "batch, token"
    std::string column_axes;
    int64_t rows = 0;  // of the matrix
    int64_t columns = 0;

    // A digit for each cell: its worst element uses at most 1/4 (0), 1/2 (1), all (2), 4 times (3) or 64 times (4)
    // its limit, or more (5). Row r of the matrix is in line r * cells.size() / rows, and so for columns.
    Names cells;
};

ErrorMap map_errors(const Expectation& expectation, std::span<const double> actual);

}  // namespace rankcheck
