// The files of src/cases/suites/, built in.
#pragma once

#include <string_view>
#include <vector>

namespace rankcheck {

struct Suite {
    std::string_view name;
    std::string_view text;  // a case file whose first line is a comment that says what it is for
};

const std::vector<Suite>& suites();

}  // namespace rankcheck
