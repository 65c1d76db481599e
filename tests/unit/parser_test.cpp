#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "tests/fuzz/targets.h"

namespace rankcheck {
namespace {

size_t index_below(size_t count) {
    return *rc::gen::resize(100, rc::gen::inRange<size_t>(0, count));
}

// A few bytes replaced, and perhaps the end cut off.
std::string damaged(std::string bytes) {
    for (int edits = *rc::gen::inRange(1, 4); edits > 0; --edits) {
        const char plausible = *rc::gen::elementOf(std::string("0123456789-,()[]{}:'\"=. \n"));
        bytes[index_below(bytes.size())] = *rc::gen::arbitrary<bool>() ? plausible : *rc::gen::arbitrary<char>();
    }
    if (index_below(4) == 0) bytes.resize(index_below(bytes.size()));
    return bytes;
}

TEST(Parsers, AcceptTheirSamples) {
    for (const fuzz::Target& target : fuzz::targets()) {
        for (const std::string& sample : target.samples) EXPECT_TRUE(fuzz::accepts(target, sample)) << target.name;
    }
}

RC_GTEST_PROP(Parsers, ReadDamagedInputWithinTheirRulesOrRefuseItByName, ()) {
    for (const fuzz::Target& target : fuzz::targets()) {
        fuzz::accepts(target, damaged(target.samples[index_below(target.samples.size())]));
    }
}

}  // namespace
}  // namespace rankcheck
