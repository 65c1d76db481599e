// TOML text as Values.
#pragma once

#include <string>
#include <string_view>

#include "core/value.h"

namespace rankcheck {

// `name` is what messages call the text, and begins each value's origin.
Value parse_toml(std::string_view text, const std::string& name);

// A value from the command line. What is not valid TOML is taken as text, so that a word needs no quotes.
Value parse_setting(std::string_view text, const std::string& origin);

}  // namespace rankcheck
