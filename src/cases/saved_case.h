// A folder with a case, its inputs and one set of outputs, but no golden. Python's `report.save` writes it.
#pragma once

#include <string_view>

namespace rankcheck::saved_case {

constexpr std::string_view kCase = "case.toml";
constexpr std::string_view kSeed = "seed.toml";
constexpr std::string_view kInputs = "inputs_{rank}.safetensors";
constexpr std::string_view kOutputs = "outputs_{rank}.safetensors";

}  // namespace rankcheck::saved_case
