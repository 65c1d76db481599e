// Marks index arithmetic that host code and CUDA kernels both use.
#pragma once

#ifdef __CUDACC__
#define RANKCHECK_PORTABLE __host__ __device__
#else
#define RANKCHECK_PORTABLE
#endif
