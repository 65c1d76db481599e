// The quantizers of other people's code, each as the keys that describe it.
#pragma once

#include "ops/codec.h"

namespace rankcheck {

struct NamedQuantizer {
    std::string name;
    std::string keys;  // TOML, on one line
    std::string source;

    Value table() const;
    Codec codec() const;
};

const std::vector<NamedQuantizer>& named_quantizers();
Names quantizer_names();

// Some that a kernel may have in place of this codec, with the keys that would describe each. The likeliest are first.
std::vector<std::pair<std::string, Codec>> rival_codecs(const Codec& codec);

// The usual choices for the wire, the widest first, for a study of their errors. They have no source.
const std::vector<NamedQuantizer>& wire_choices();

}  // namespace rankcheck
