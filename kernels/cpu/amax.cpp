#include <algorithm>
#include <cmath>

#include "core/parallel.h"
#include "core/tensor.h"
#include "kernels/cpu/convert.h"
#include "kernels/launch.h"
#include "kernels/quantize.h"

namespace rankcheck::kernels::cpu {

std::string_view queue_amax(const AmaxArgs& args, void* /*stream*/) {
    constexpr int64_t kStretch = 8192;
    std::vector<float> largest(ceil_div(args.count, kStretch) + 1);
    parallel_for(std::ssize(largest) - 1, [&](int64_t index) {
        std::vector<float> values(std::min(kStretch, args.count - index * kStretch));
        widen(args.dtype, args.x + index * kStretch * size_of(args.dtype), {std::ssize(values)}, values.data());
        float most = 0;
        for (const float value : values) most = std::max(most, std::abs(value));
        largest[index] = most;
    });
    *args.amax = std::ranges::max(largest);
    return "amax";
}

const Registration kAmaxKernel("cpu", queue_amax);

}  // namespace rankcheck::kernels::cpu
