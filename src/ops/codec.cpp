#include "ops/codec.h"

#include <cfloat>

#include "ops/quantizers.h"
#include "ops/registry.h"

namespace rankcheck {
namespace {

const std::vector<DType> kFormats = {DType::Int8,        DType::Int4,        DType::Fp8E4M3, DType::Fp8E5M2,
                                     DType::Fp8E4M3Fnuz, DType::Fp8E5M2Fnuz, DType::Fp6E2M3, DType::Fp6E3M2,
                                     DType::Fp4E2M1,     DType::HiFloat8,    DType::Bf16,    DType::Fp16,
                                     DType::Fp32};

DType read_format(Keys& keys, DType fallback) {
    const auto place_of = [](std::optional<DType> format) {
        return std::ranges::find(kFormats, format) - kFormats.begin();
    };
    const std::optional<DType> spelled = parse_dtype(keys.word("format"));
    if (spelled != DType::Fp32 && place_of(spelled) < std::ssize(kFormats)) return keys.dtype("format", kFormats);
    Names names;
    for (const DType format : kFormats) names.push_back(format_name(format));
    return kFormats[keys.choice("format", names, place_of(fallback))];
}

DType read_scale_type(Keys& keys) {
    return keys.dtype("scale_type", {DType::Fp32, DType::Fp8E8M0, DType::Fp8E4M3, DType::Fp16, DType::Bf16},
                      {"fp32", "e8m0", "e4m3"});
}

template <class Enum>
void read_if_given(Keys& keys, std::string_view key, const Names& names, Enum& value) {
    if (keys.has(key)) value = static_cast<Enum>(keys.choice(key, names));
}

}  // namespace

std::string format_name(DType format) {
    return format == DType::Fp32 ? "none" : name_of(format);
}

CodecReader::CodecReader(Keys& keys, DType fallback) : keys_(keys), written_(keys) {
    if (keys.has("quantizer")) {
        const Value implied = named_quantizers()[keys.choice("quantizer", quantizer_names())].table();
        for (const Value& key : implied.items) keys.assume(key.key, key);
    }
    format_ = read_format(keys, fallback);
}

DType CodecReader::scale_type() const {
    Keys copy = keys_;
    return read_scale_type(copy);
}

void CodecReader::refuse(const Names& keys, const std::string& what) const {
    for (const std::string& key : keys) {
        if (written_.has(key)) written_.fail(key, "{} means nothing for {}; leave it out", key, what);
    }
}

Codec CodecReader::read(const Names& idle) {
    Codec codec{format_};
    const std::string format = "format " + format_name(format_);
    if (codec.is_plain()) {
        Names unused = concatenated({{"quantizer", "scale_type", "group"}, rule_keys()});
        std::erase_if(unused, [&](const std::string& key) { return contains(idle, key); });
        refuse(unused, format);
        if (idle.empty()) return codec;
    }
    codec.scale_type = read_scale_type(keys_);
    if (codec.scale_type == DType::Fp8E8M0 && (codec.is_plain() || is_integer(format_) || format_ == DType::HiFloat8)) {
        keys_.fail("scale_type", "scale_type e8m0 needs an fp8, fp6 or fp4 format, not {}", format_name(format_));
    }
    if (codec.scale_type == DType::Fp8E4M3 && format_ != DType::Fp4E2M1) {
        keys_.fail("scale_type", "scale_type e4m3 is NVFP4's, and needs format fp4_e2m1, not {}", format_name(format_));
    }
    if (codec.is_plain() && codec.scale_type != DType::Fp32) refuse({"scale_type"}, format);
    const int64_t usual = codec.scale_type == DType::Fp32 ? 128 : codec.scale_type == DType::Fp8E4M3 ? 16 : 32;
    codec.rule = read_rule(codec.scale_type);
    if (codec.rule.scope == ScaleRule::Scope::Group) {
        codec.group = keys_.integer("group", usual, 1);
    } else {
        refuse({"group"}, "a scale of the whole tensor");
    }
    return codec;
}

ScaleRule CodecReader::read_rule(DType scale_type) {
    ScaleRule rule;
    if (is_integer(format_)) {
        read_if_given(keys_, "ties", {"even", "away", "up"}, rule.ties);
    } else {
        refuse({"ties"}, "format " + format_name(format_));
    }
    const std::string scales = "scale_type " + keys_.resolved().find("scale_type")->text;
    if (scale_type == DType::Fp8E8M0) {
        refuse({"scale_scope", "scale_order", "scale_divisor", "least_amax"}, scales);
        read_if_given(keys_, "scale_rounding", {"floor", "rceil", "even", "ceil"}, rule.rounding);
        return rule;
    }
    refuse({"scale_rounding"}, scales);
    if (scale_type == DType::Fp8E4M3) {
        refuse({"scale_scope", "least_amax"}, scales);
        keys_.assume("scale_order", Value::of_text("reciprocal"));
    } else {
        read_if_given(keys_, "scale_scope", {"group", "tensor", "ranks"}, rule.scope);
        const double least = keys_.has("least_amax") ? keys_.real("least_amax", 0) : 0;
        if (least < 0 || least > FLT_MAX) {
            keys_.fail("least_amax", "least_amax must be finite in fp32 and not negative, not {}", least);
        }
        rule.least_amax = static_cast<float>(least);
    }
    read_if_given(keys_, "scale_order", {"divide", "reciprocal", "multiplier"}, rule.order);
    if (keys_.has("scale_divisor")) rule.divisor = read_divisor(rule, scale_type);
    return rule;
}

float CodecReader::read_divisor(const ScaleRule& rule, DType scale_type) {
    const double divisor = keys_.real("scale_divisor", 0);
    const double most = info(format_).max + (is_integer(format_) ? 1 : 0);
    if (!(std::abs(divisor) >= 1 && std::abs(divisor) <= most)) {
        keys_.fail("scale_divisor", "scale_divisor must be between 1 and {} in size for {}, not {}", most,
                   name_of(format_), divisor);
    }
    if (divisor < 0 && (!is_integer(format_) || rule.scope != ScaleRule::Scope::Group || rule.least_amax > 0 ||
                        scale_type == DType::Fp8E4M3)) {
        keys_.fail("scale_divisor",
                   "a negative scale_divisor needs an integer format, a scale for each group, and no least_amax");
    }
    return divisor == info(format_).max ? 0 : static_cast<float>(divisor);
}

std::vector<KeyHelp> CodecReader::keys() {
    return {
        {"format", "int8, int4, an fp8, fp6 or fp4 type, hifloat8; or bf16, fp16 or none (fp32), which go as they are"},
        {"quantizer", "sets the keys of a known one; a key that is written beside it wins"},
        {"scale_type", "fp32, fp16, bf16, e8m0, or e4m3 under a scale for the tensor"},
        {"group", "values that share a scale"},
        {"scale_rounding", "of an e8m0 scale: floor, rceil, even or ceil"},
        {"scale_scope", "one scale for each group, for the rank's tensor, or for all ranks"},
        {"scale_divisor", "the code of the largest value (default: the format's largest)"},
        {"scale_order", "divide by the scale, multiply by its reciprocal, or derive it from a multiplier"},
        {"least_amax", "a smaller largest magnitude is raised to this"},
        {"ties", "between integer codes: even, away or up"}};
}

const Names& CodecReader::rule_keys() {
    static const Names kKeys = {"scale_rounding", "scale_scope", "scale_divisor", "scale_order", "least_amax", "ties"};
    return kKeys;
}

}  // namespace rankcheck
