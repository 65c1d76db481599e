// The RowSample of paged attention. It knows the mistakes that kernels make in reading a cache.
#pragma once

#include "ops/attention_sample.h"
#include "ops/paged_cache.h"

namespace rankcheck {

// `view` is of one request, and has no readers of k and v yet. All the rows are that request's.
std::unique_ptr<RowSample> sample_paged(const PagedCache& cache, const Inputs& inputs, int rank, int64_t request,
                                        AttentionView view, std::span<const int64_t> rows);

}  // namespace rankcheck
