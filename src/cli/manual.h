// The man page and the bash completion, both made from the table of commands.
#pragma once

#include "cli/command.h"

namespace rankcheck::cli {

std::string man_page(const std::vector<Command>& commands);
std::string bash_completion(const std::vector<Command>& commands);

}  // namespace rankcheck::cli
