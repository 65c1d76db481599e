#include <algorithm>
#include <cmath>

#include "core/parallel.h"
#include "core/tensor.h"
#include "kernels/cpu/run.h"

namespace rankcheck::kernels::cpu {
namespace {

std::vector<float> gather_points(const CdistArgs& args, const Points& points) {
    std::vector<float> result(points.rows * args.dim);
    for (int64_t i = 0; i < std::ssize(result); ++i) {
        const int64_t at = i / args.dim * points.row_stride + i % args.dim * points.column_stride;
        result[i] = static_cast<float>(load(args.dtype, points.data, at));
    }
    return result;
}

// Differences are divided by the largest, so that their powers neither overflow nor vanish.
float norm_of_difference(const float* a, const float* b, int64_t dim, float p) {
    float largest = 0;
    float total = 0;
    for (int64_t d = 0; d < dim; ++d) {
        const float gap = std::abs(a[d] - b[d]);
        if (gap > largest || std::isnan(gap)) largest = gap;
        total += p == 0 ? static_cast<float>(gap != 0) : gap;
    }
    if (p == 0 || p == 1) return total;
    if (std::isinf(p) || largest == 0 || std::isinf(largest)) return largest;
    float sum = 0;
    for (int64_t d = 0; d < dim; ++d) {
        const float gap = std::abs(a[d] - b[d]);
        // Below p = 1 a ratio too small for fp32 may still count, and so may a root too large for it.
        sum += p == 2 ? (gap / largest) * (gap / largest) : static_cast<float>(std::pow(double{gap} / largest, p));
    }
    return p == 2 ? largest * std::sqrt(sum) : static_cast<float>(largest * std::pow(double{sum}, 1.0 / p));
}

}  // namespace

std::string_view run(const CdistArgs& args) {
    const std::vector<float> x1 = gather_points(args, args.x1);
    const std::vector<float> x2 = gather_points(args, args.x2);
    parallel_for(args.x1.rows, [&](int64_t i) {
        for (int64_t j = 0; j < args.x2.rows; ++j) {
            const float norm = norm_of_difference(&x1[i * args.dim], &x2[j * args.dim], args.dim, args.p);
            store(args.dtype, args.out, i * args.x2.rows + j, norm);
        }
    });
    return "cdist";
}

}  // namespace rankcheck::kernels::cpu
