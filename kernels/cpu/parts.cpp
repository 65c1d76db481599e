#include "kernels/parts.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/parallel.h"
#include "core/tensor.h"
#include "kernels/attention.h"
#include "kernels/cpu/convert.h"
#include "kernels/launch.h"

namespace rankcheck::kernels::cpu {
namespace {

void merge_row(const MergeArgs& args, int64_t row) {
    const std::array parts = {args.earlier, args.part};
    const auto lse_of = [row](const AttentionPart& part) { return part.lse != nullptr ? part.lse[row] : -HUGE_VALF; };
    const float top = std::max(lse_of(parts[0]), lse_of(parts[1]));
    std::array<float, kLargestHeadDim> out;
    std::fill_n(out.begin(), args.dim, 0);
    float sum = 0;
    for (const AttentionPart& part : parts) {
        if (lse_of(part) == -HUGE_VALF) continue;
        const float weight = std::exp(lse_of(part) - top);
        const float* values = part.out + row * args.dim;
        sum += weight;
#pragma omp simd
        for (int d = 0; d < args.dim; ++d) out[d] += weight * values[d];
    }
    const float divisor = sum == 0 ? 1 : sum;
#pragma omp simd
    for (int d = 0; d < args.dim; ++d) out[d] /= divisor;
    narrow(args.dtype, out.data(), args.dim, args.out + row * args.dim * size_of(args.dtype));
    args.lse[row] = (top + std::log(sum)) * args.lse_gain;
}

}  // namespace

std::string_view queue_merge(const MergeArgs& args, void* /*stream*/) {
    constexpr int64_t kRowsAtOnce = 256;
    parallel_for(ceil_div(args.rows, kRowsAtOnce), [&](int64_t task) {
        for (int64_t row = task * kRowsAtOnce; row < std::min(args.rows, (task + 1) * kRowsAtOnce); ++row) {
            merge_row(args, row);
        }
    });
    return "merge";
}

std::string_view queue_add(const AddArgs& args, void* /*stream*/) {
    constexpr int64_t kColumnsAtOnce = 4096;
    const int64_t pieces = ceil_div(args.columns, kColumnsAtOnce);
    parallel_for(args.rows * pieces, [&](int64_t task) {
        const int64_t row = task / pieces;
        const int64_t first = task % pieces * kColumnsAtOnce;
        const int64_t count = std::min(kColumnsAtOnce, args.columns - first);
        std::array<float, kColumnsAtOnce> sums;
        std::fill_n(sums.begin(), count, 0);
        for (int part = 0; part < args.parts; ++part) {
            const float* values = args.source + part * args.part_pitch + row * args.source_pitch + first;
#pragma omp simd
            for (int64_t i = 0; i < count; ++i) sums[i] += values[i];
        }
        narrow(args.dtype, sums.data(), count, args.target + (row * args.target_pitch + first) * size_of(args.dtype));
    });
    return "add";
}

const Registration kMergeKernel("cpu", queue_merge);
const Registration kAddKernel("cpu", queue_add);

}  // namespace rankcheck::kernels::cpu
