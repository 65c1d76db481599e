// The operators that `bench` sweeps, and the case that stands for each size.
#pragma once

#include "bench/options.h"
#include "ops/plan.h"

namespace rankcheck {

struct SweptOperator {
    // The key that counts the rows of a rank's first input, and the values in one of them.
    struct Rows {
        std::string key;
        int64_t length;
        Names settings;  // that give a row this length, and whatever else differs from the operator's defaults
        int64_t multiple = 1;
    };

    std::string name;
    Rows (*rows)(Keys& given, int64_t count, int ranks);
    std::string default_type = "float";
    bool sums = false;

    // Without one, the bus bandwidth counts the bytes that a rank sent.
    std::optional<CollectiveType::Factor> factor;
    // The collective that it quantizes, if it does. Each format is timed beside that.
    std::string plain;
};

const std::vector<SweptOperator>& swept_operators();
const SweptOperator& swept_operator(const BenchOptions& options);
Names swept_names();

// A size is that of a rank's input, or of an all-gather's output, cut down to whole rows or tokens. A size that holds
// no whole one is left out.
std::vector<Plan> swept_plans(const BenchOptions& options, int ranks);

}  // namespace rankcheck
