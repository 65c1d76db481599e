#include "cases/suites.h"

namespace rankcheck {

const std::vector<Suite>& suites() {
    static const std::vector<Suite> kSuites = {
#include "suites.inc"
    };
    return kSuites;
}

}  // namespace rankcheck
