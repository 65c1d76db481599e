// What a right output looks like: all that a golden tells the judge. docs/verdict.md derives each term.
#pragma once

#include <string>
#include <vector>

#include "core/tensor.h"
#include "core/text.h"

namespace rankcheck {

struct Expectation {
    DType dtype = DType::Fp32;  // of the output
    Shape shape;
    Names axes;              // a name for each axis of `shape`
    bool bit_exact = false;  // data that only moved: even the sign of a zero must match

    std::vector<double> exact;  // the answer without any quantization
    std::vector<double> model;  // the answer after the case's quantization; empty if there is none

    // How far from reference() a right result may lie before it is rounded to `dtype`. Infinite where no bound exists.
    std::vector<double> bound;

    // Both are empty where the bound alone is tight. A right error is at most `drift`, which may be one-sided, plus
    // zero-mean noise with a standard deviation of at most `noise`.
    std::vector<double> drift;
    std::vector<double> noise;

    // This many consecutive elements share their roundings, and so count as one sample of the noise.
    int64_t row_length = 1;

    // Optional: the last axis is cut into blocks, such as heads or quantization groups, that a report can name.
    std::string block_name;
    int64_t block_length = 0;

    const std::vector<double>& reference() const { return model.empty() ? exact : model; }
};

}  // namespace rankcheck
