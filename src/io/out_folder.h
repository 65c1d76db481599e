// The folder that a command writes its results in.
#pragma once

#include <string>

namespace rankcheck {

// Takes a new or empty folder, or with an empty `wanted` makes a new one under results/. It is claimed by
// writing its first file, so that two jobs cannot share one and an earlier run is never overwritten.
std::string claim_out_folder(const std::string& wanted, const std::string& first_file, const std::string& content);

// The folder of a case. Whatever in its name could leave `out`, hide it, or clash with a result file is written %XX.
std::string case_folder(const std::string& out, const std::string& case_name);

// The same among stored cases, where a folder in another letter case will do if there is no better.
std::string stored_case_folder(const std::string& out, const std::string& case_name);

}  // namespace rankcheck
