// An operator's named outputs, and the golden of each.
#pragma once

#include <map>

#include "core/expectation.h"

namespace rankcheck {

// The name of an operator's only output, or of its main one.
constexpr const char* kMainOutput = "out";

struct OutputSpec {
    std::string name;
    Shape shape;
    DType dtype = DType::Fp32;
    // Set for an output that brings this input back from a round trip, bit for bit. The input is
    // then its golden, its findings go into the first output's row, and a user may leave it out of a comparison.
    std::string copy_of;
    Names axes;  // of such a copy, for saying where it is wrong
    // Set for the output that the operator's excerpts fill. It must have the first output's bits.
    bool of_excerpts = false;

    // It may be added up in another order each time, so a second run need not give the same bits.
    bool in_any_order = false;

    bool has_golden() const { return copy_of.empty(); }
    int64_t bytes() const { return elements(shape) * size_of(dtype); }
};

// One rank's golden: an Expectation for each output that has one, by name.
struct Expectations : std::map<std::string, Expectation> {
    Expectations() = default;
    explicit Expectations(Expectation main_output) { emplace(kMainOutput, std::move(main_output)); }
};

// One rank's outputs in row-major order, by name.
using OutputValues = std::map<std::string, std::vector<double>>;

}  // namespace rankcheck
