#include <algorithm>

#include "kernels/cpu/run.h"

namespace rankcheck::kernels::cpu {

std::string_view run(const CopyArgs& args) {
    for (int64_t i = 0; i < args.outer; ++i) {
        for (int64_t j = 0; j < args.middle; ++j) {
            for (int64_t k = 0; k < args.inner; ++k) {
                const auto offset = [&](const Pitch& by) { return i * by.outer + j * by.middle + k * by.inner; };
                std::copy_n(args.source + offset(args.source_pitch), args.run, args.target + offset(args.target_pitch));
            }
        }
    }
    return "copy";
}

}  // namespace rankcheck::kernels::cpu
