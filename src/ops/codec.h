// How the values of a collective cross the wire, and the keys that say so.
#pragma once

#include "core/scale_rule.h"
#include "ops/operator.h"

namespace rankcheck {

struct Codec {
    DType format = DType::Int8;  // fp32, fp16 and bf16 go as they are, and the library adds them
    DType scale_type = DType::Fp32;
    int64_t group = 128;
    ScaleRule rule;

    bool is_plain() const { return size_of(format) > 1; }
    bool operator==(const Codec&) const = default;
};

// The order in which a case's keys are read is part of the stored format, so this comes in two steps.
class CodecReader {
  public:
    // Reads `quantizer` and `format`. The keys that a named quantizer sets count as given from then on.
    CodecReader(Keys& keys, DType fallback);

    DType format() const { return format_; }
    DType scale_type() const;

    // `idle` are keys that a plain format takes, though it has no use for them.
    Codec read(const Names& idle = {});

    // Refuses each of these keys if the case itself gives it.
    void refuse(const Names& keys, const std::string& what) const;

    static std::vector<KeyHelp> keys();
    // Those that say how scales and codes are found, besides `scale_type` and `group`.
    static const Names& rule_keys();

  private:
    ScaleRule read_rule(DType scale_type);
    float read_divisor(const ScaleRule& rule, DType scale_type);

    Keys& keys_;
    Keys written_;
    DType format_;
};

// A format as the key `format` spells it.
std::string format_name(DType format);

}  // namespace rankcheck
