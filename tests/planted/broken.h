// The switch for the mistakes that break.sed plants in the real kernels.
#pragma once

#include <cstdlib>
#include <string_view>

inline bool broken(std::string_view mistake) {
    static const char* const kChosen = std::getenv("RANKCHECK_BROKEN");
    return kChosen != nullptr && mistake == kChosen;
}
