// Attention's second output, the log-sum-exp of each row: fp32 [batch, heads, queries], or without the batch.
#pragma once

#include <cmath>

#include "kernels/attention.h"
#include "ops/query_rows.h"

namespace rankcheck {

constexpr const char* kLseOutput = "lse";

// Libraries differ in the logarithm's base, in what a row that sees nothing has, and in whether a sink counts.
struct Lse {
    OutputSpec output;
    double gain = 1;  // over the natural logarithm
    double empty = -HUGE_VAL;
    bool with_sinks = true;

    // Empty unless the key `lse` asks for it. Stored goldens list the keys that were read, so each is read only where
    // it is given.
    static std::optional<Lse> read(Keys& keys, const Shape& shape);
    // For an operator that has it in any case.
    static Lse read_conventions(Keys& keys, const Shape& shape);
    static std::vector<KeyHelp> keys(std::string_view axes);

    // Points a call at the output's buffer.
    void attach(Execution& execution, kernels::AttentionArgs& args) const;

    // Takes a golden in the natural base, with -inf for an empty row, to these conventions.
    void restate(Expectation& golden) const;
};

// Turns a golden of every query, [batch, queries, heads], into the output's.
Expectation lse_by_head(Expectation by_query);

// The same for a golden of the chosen queries alone.
Expectation lse_by_head(Expectation by_query, const ChosenRows& chosen);

}  // namespace rankcheck
