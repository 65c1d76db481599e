#include "ops/quantizers.h"

#include "cases/toml.h"

namespace rankcheck {
namespace {

NamedQuantizer torchao_mx(const std::string& rule) {
    return {"torchao-mx-" + rule,
            fmt::format(R"(format = "fp8_e4m3", scale_type = "e8m0", scale_rounding = "{}")", rule),
            "torchao 0.18, to_mx"};
}

NamedQuantizer deepspeed(int bits) {
    return {fmt::format("deepspeed-int{}", bits),
            fmt::format(R"(format = "int{}", scale_divisor = {}, scale_order = "multiplier")", bits, 1 << (bits - 1)),
            "DeepSpeed edaa7221, the symmetric form in quantization_utils.h"};
}

}  // namespace

Value NamedQuantizer::table() const {
    return parse_setting("{" + keys + "}", name);
}

Codec NamedQuantizer::codec() const {
    Keys given(table(), name);
    return CodecReader(given, DType::Int8).read();
}

const std::vector<NamedQuantizer>& named_quantizers() {
    static const std::vector<NamedQuantizer> kAll = {
        torchao_mx("floor"),
        torchao_mx("rceil"),
        torchao_mx("even"),
        torchao_mx("ceil"),
        {"torchao-nvfp4", R"(format = "fp4_e2m1", scale_type = "e4m3")", "torchao 0.18, nvfp4_quantize"},
        {"torchao-fsdp-fp8",
         R"(format = "fp8_e4m3", scale_scope = "ranks", scale_order = "multiplier", least_amax = 1e-12)",
         "torchao 0.18, float8/fsdp_utils.py"},
        {"transformer-engine-nvfp4", R"(format = "fp4_e2m1", scale_type = "e4m3", scale_order = "multiplier")",
         "Transformer Engine d0067d0d, cast/nvfp4"},
        {"transformer-engine-mxfp8", R"(format = "fp8_e4m3", scale_type = "e8m0", scale_rounding = "rceil")",
         "Transformer Engine d0067d0d"},
        {"gguf-q8_0", R"(format = "int8", scale_type = "fp16", scale_order = "reciprocal", ties = "away")",
         "gguf 0.19, quants.py"},
        {"gguf-q4_0",
         R"(format = "int4", scale_type = "fp16", scale_order = "reciprocal", ties = "up", scale_divisor = -8)",
         "gguf 0.19, quants.py"},
        deepspeed(8),
        deepspeed(4),
        {"vllm-fnuz", R"(format = "fp8_e4m3fnuz", scale_divisor = 224)", "vLLM 0.35, quant_utils.py"},
    };
    return kAll;
}

Names quantizer_names() {
    Names names;
    for (const NamedQuantizer& each : named_quantizers()) names.push_back(each.name);
    return names;
}

std::vector<std::pair<std::string, Codec>> rival_codecs(const Codec& codec) {
    std::vector<std::pair<std::string, Codec>> rivals;
    const bool has_own_keys = codec.scale_type != DType::Fp32 || codec.rule != ScaleRule{};
    const auto offer = [&](std::string text, const Codec& other) {
        if (has_own_keys && !text.starts_with("scale_rounding")) {
            text += ", in place of all keys of the case's quantizer";
        }
        const bool known = std::ranges::any_of(rivals, [&](const auto& each) { return each.second == other; });
        if (other != codec && !known && info(other.format).bits == info(codec.format).bits) {
            rivals.emplace_back(text, other);
        }
    };
    const auto offer_keys = [&](const std::string& keys) { offer(keys, NamedQuantizer{"", keys}.codec()); };
    const std::string format = fmt::format(R"(format = "{}")", name_of(codec.format));
    const bool mx = codec.scale_type == DType::Fp8E8M0;
    const Names rules = {"floor", "rceil", "even", "ceil"};
    for (size_t i = 0; !is_integer(codec.format) && i < rules.size(); ++i) {
        offer(fmt::format(R"({}{}scale_rounding = "{}")", !mx && has_own_keys ? format + ", " : "",
                          mx ? "" : R"(scale_type = "e8m0", group = 32, )", rules[i]),
              {codec.format, DType::Fp8E8M0, mx ? codec.group : 32, {static_cast<ScaleRule::Rounding>(i)}});
    }
    for (const NamedQuantizer& each : named_quantizers()) {
        Codec other = each.codec();
        offer(fmt::format(R"(quantizer = "{}")", each.name), other);
        if (other.rule.scope != ScaleRule::Scope::Group) continue;
        other.group = codec.group;
        offer(fmt::format(R"(quantizer = "{}", group = {})", each.name, codec.group), other);
    }
    for (const int64_t group : {codec.group, int64_t{128}, int64_t{64}, int64_t{32}, int64_t{256}}) {
        offer_keys(fmt::format("{}, group = {}", format, group));
    }
    offer_keys(format + R"(, scale_scope = "tensor")");
    for (const DType other :
         {DType::Int8, DType::Int4, DType::Fp8E4M3, DType::Fp8E5M2, DType::Fp8E4M3Fnuz, DType::Fp8E5M2Fnuz}) {
        offer_keys(fmt::format(R"(format = "{}", group = {})", name_of(other), codec.group));
    }
    return rivals;
}

const std::vector<NamedQuantizer>& wire_choices() {
    const auto mx = [](const char* name, const char* format) {
        return NamedQuantizer{name,
                              fmt::format(R"(format = "{}", scale_type = "e8m0", scale_rounding = "rceil")", format)};
    };
    static const std::vector<NamedQuantizer> kAll = {{"fp32", R"(format = "none")"},
                                                     {"fp16", R"(format = "fp16")"},
                                                     {"bf16", R"(format = "bf16")"},
                                                     {"int8", R"(format = "int8")"},
                                                     {"fp8_e4m3", R"(format = "fp8_e4m3")"},
                                                     {"fp8_e5m2", R"(format = "fp8_e5m2")"},
                                                     mx("mxfp8", "fp8_e4m3"),
                                                     mx("mxfp6", "fp6_e2m3"),
                                                     {"nvfp4", R"(quantizer = "torchao-nvfp4")"},
                                                     {"q4_0", R"(quantizer = "gguf-q4_0")"},
                                                     {"int4", R"(format = "int4")"},
                                                     mx("mxfp4", "fp4_e2m1")};
    return kAll;
}

}  // namespace rankcheck
