#pragma once

namespace rankcheck {

constexpr const char* kVersion = "0.1.0";

}  // namespace rankcheck
