// Case files: [[case]] entries, their input files and their sweeps.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/case.h"

namespace rankcheck {

constexpr size_t kMostCases = 100000;

// `path` names the text in messages, and input files are relative to it. `pinned` holds the values of --set: a sweep
// over one of its keys has only that value.
std::vector<Case> parse_cases(std::string_view text, const std::string& path, const Value& pinned = {});

// A case file with one case: `keys` is TOML for all but its name and its inputs.
std::string case_file_text(const Case& source, const std::string& keys);

}  // namespace rankcheck
