// libFuzzer's entry. FUZZ_TARGET picks the parser, whose samples are written to the folder FUZZ_CORPUS.
// Without FUZZ_TARGET it lists the parsers.
#include <fmt/core.h>

#include <cstdint>
#include <cstdlib>

#include "io/file.h"
#include "tests/fuzz/targets.h"

namespace {

const rankcheck::fuzz::Target* chosen = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
    const char* name = std::getenv("FUZZ_TARGET");
    const char* corpus = std::getenv("FUZZ_CORPUS");
    for (const rankcheck::fuzz::Target& target : rankcheck::fuzz::targets()) {
        if (name == nullptr) fmt::print("{}\n", target.name);
        if (name != nullptr && target.name == name) chosen = &target;
    }
    if (chosen == nullptr) std::exit(name == nullptr ? 0 : 2);
    for (size_t i = 0; corpus != nullptr && i < chosen->samples.size(); ++i) {
        rankcheck::write_text(fmt::format("{}/sample{}", corpus, i), chosen->samples[i]);
    }
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    rankcheck::fuzz::accepts(*chosen, {data, data + size});
    return 0;
}
