// CSV as RFC 4180 has it, with line feeds.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/text.h"

namespace rankcheck {

// Puts an apostrophe before text that a spreadsheet would run as a formula, or that begins with one itself.
std::string defuse(const std::string& text);
std::string without_defusing(const std::string& field);

std::string csv_line(const Names& fields);
std::vector<Names> parse_csv(std::string_view text);

}  // namespace rankcheck
