#include "kernels/known_types.h"

#include "core/error.h"
#include "kernels/quantize.h"

namespace rankcheck::kernels {
namespace {

bool is_element_type(DType type) {
    return type == DType::Fp32 || type == DType::Fp16 || type == DType::Bf16;
}

void require_element_type(DType type) {
    if (!is_element_type(type)) refuse_type("takes elements of", type);
}

void require_known_layout(const Groups& groups) {
    const DType scales = groups.scale_type;
    const bool nvfp4 = scales == DType::Fp8E4M3 && groups.format == DType::Fp4E2M1;
    if (!nvfp4 && scales != DType::Fp8E8M0 && !is_element_type(scales)) refuse_type("takes scales of", scales);
    if (groups.layout.bits != info(groups.format).bits) {
        refuse_type(fmt::format("takes {}-bit codes of", groups.layout.bits), groups.format);
    }
}

}  // namespace

void refuse_type(std::string_view action, DType type) {
    could_not_run("no kernel {} {}", action, name_of(type));
}

void require_known_types(const QuantizeArgs& args) {
    require_known_layout(args.groups);
    require_element_type(args.dtype);
}

void require_known_types(const SumArgs& args) {
    require_known_layout(args.groups);
    require_element_type(args.dtype);
    require_element_type(args.addend_dtype);
}

}  // namespace rankcheck::kernels
