// What a right output looks like: all that a golden tells the judge. docs/verdict.md derives each term.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <vector>

#include "core/tensor.h"
#include "core/text.h"

namespace rankcheck {

// Consecutive elements of an output, and where their goldens begin.
struct Stretch {
    int64_t at = 0;
    int64_t golden = 0;  // -1 if they have none, and need only be finite
    int64_t length = 0;
};

struct Expectation {
    DType dtype = DType::Fp32;  // of the output
    Shape shape;
    Names axes;              // a name for each axis of `shape`
    Shape origin;            // if this is a block of an output: where its first element is in that
    bool bit_exact = false;  // data that only moved: even the sign of a zero must match

    // The values are logarithms, such as attention's lse, so that what makes an error large is its difference from the
    // answer and not its ratio to it.
    bool logarithmic = false;

    // A row may be a difference of terms that are far larger than it, as a gradient's is. Some rows are then smaller
    // than their own rounding by chance.
    bool may_cancel = false;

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

    // Optional, for each such row of the terms: how many independent samples of the noise it is worth, and a number
    // that it shares with the rows which may make the same roundings, though their goldens differ.
    std::vector<double> freedom;
    std::vector<double> kin;

    // Optional: the last axis is cut into blocks, such as heads or quantization groups, that a report can name.
    std::string block_name;
    int64_t block_length = 0;

    // Optional: the output is rows of `row_width` elements, which are its last axes or single
    // elements. The terms above then hold only some rows, and this says which each row is held to, or -1 for none.
    std::vector<int64_t> row_of;
    int64_t row_width = 0;

    Shape rows_shape() const;    // of row_of
    Shape golden_shape() const;  // of the terms
    bool has_no_rows() const { return !row_of.empty() && std::ranges::max(row_of) < 0; }

    // Where in the terms an element of the output is, or -1.
    int64_t golden_index(int64_t index) const {
        if (row_of.empty()) return index;
        const int64_t row = row_of[index / row_width];
        return row < 0 ? -1 : row * row_width + index % row_width;
    }

    // They cover an output of `count` elements in order, and never cut a sample of the noise.
    std::vector<Stretch> stretches(int64_t count) const;

    // reference() for every element of an output. One without a golden gets its own value, or 0 if that is not finite.
    std::vector<double> reference_beside(std::span<const double> actual) const;

    // Makes the row map one of rows of `row_length`, so that single ones can be moved or left out.
    void map_single_rows();

    // Adds the terms and the row map of the rows that follow. The shape is left to the caller.
    void append(Expectation& next);

    std::array<std::vector<double>*, 7> terms() { return {&exact, &model, &bound, &drift, &noise, &freedom, &kin}; }
    const std::vector<double>& reference() const { return model.empty() ? exact : model; }
};

}  // namespace rankcheck
