#include "kernels/rmsnorm.h"

#include <cmath>
#include <vector>

#include "core/parallel.h"
#include "kernels/cpu/convert.h"
#include "kernels/launch.h"

namespace rankcheck::kernels::cpu {

std::string_view queue_rmsnorm(const RmsNormArgs& args, void* /*stream*/) {
    const int64_t hidden = args.hidden;
    std::vector<float> weight(hidden);
    widen(args.dtype, args.weight, {hidden}, weight.data());
    parallel_for(args.rows, [&](int64_t row) {
        const int64_t first = row * hidden * size_of(args.dtype);
        std::vector<float> values(hidden);
        std::vector<float> earlier(hidden);
        widen(args.dtype, args.sum + first, {hidden}, values.data());
        widen(args.dtype, args.residual_in + first, {hidden}, earlier.data());
        for (int64_t i = 0; i < hidden; ++i) values[i] += earlier[i];
        narrow(args.dtype, values.data(), hidden, args.residual + first);
        widen(args.dtype, args.residual + first, {hidden}, values.data());
        float squares = 0;
        for (const float value : values) squares += value * value;
        const float gain = 1 / std::sqrt(squares / static_cast<float>(hidden) + args.eps);
        for (int64_t i = 0; i < hidden; ++i) values[i] = values[i] * gain * (weight[i] + args.weight_offset);
        narrow(args.dtype, values.data(), hidden, args.out + first);
    });
    return "rmsnorm";
}

const Registration kRmsNormKernel("cpu", queue_rmsnorm);

}  // namespace rankcheck::kernels::cpu
