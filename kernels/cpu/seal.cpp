#include "kernels/seal.h"

#include <cstring>

#include "core/digest.h"
#include "kernels/launch.h"

namespace rankcheck::kernels::cpu {

std::string_view queue_seal(const SealArgs& args, void* /*stream*/) {
    const uint64_t seal = digest(std::span(args.data, args.bytes));
    std::memcpy(args.seal, &seal, kSealBytes);
    return "seal";
}

const Registration kSealKernel("cpu", queue_seal);

}  // namespace rankcheck::kernels::cpu
