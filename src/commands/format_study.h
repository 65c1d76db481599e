// Which format a collective can afford: its error against the bytes that it sends, in each format and algorithm.
#pragma once

#include "ops/plan.h"
#include "report/format_page.h"

namespace rankcheck {

// Of the cases that have a format to choose, one for each operator and set of inputs. Each runs on the CPU, with
// threads as ranks. Without `rank_counts`, it takes 2, 4 and 8 as far as the inputs allow, and the case's own.
std::vector<FormatStudy> study_formats(const std::vector<Plan>& plans, const std::vector<int>& rank_counts,
                                       uint64_t seed);

}  // namespace rankcheck
