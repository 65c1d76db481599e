// The matrix products of the gradients' golden. A block has a few lines, and a column for each row of a packed matrix
// that one of them may meet.
#pragma once

#include <span>
#include <vector>

#include "core/huge_pages.h"
#include "golden/attention_block.h"

namespace rankcheck::golden {

// q, k, v or dout, in panels that are padded with zeros.
struct PackedRows {
    PackedRows(std::span<const float> values, int64_t row_length);

    float at(int64_t row, int64_t channel) const {
        return by_channels[channel / kPanel * kPanel * rows + row * kPanel + channel % kPanel];
    }

    int64_t dim;
    int64_t rows;
    int64_t channels;
    std::vector<float> by_rows;      // [rows / kPanel][dim][kPanel]
    std::vector<float> by_channels;  // [channels / kPanel][rows][kPanel]
    std::vector<double> norms;
    double unit = 0;  // about its largest norm
    double likeness;
};

// The first packed row of each kPanel columns of a block.
using Panels = std::span<const int64_t>;

// It keeps its memory from one block to the next. Lines are padded to a multiple of kRowGroup.
template <class T>
class BlockMatrix {
  public:
    void shape(int64_t lines, int64_t columns) {
        lines_ = ceil_div(lines, kRowGroup) * kRowGroup;
        columns_ = columns;
        // Lines a power of two apart would fight over the same cache sets.
        pitch_ = (columns | kPanel) + kPanel / 2;
        if (std::ssize(values_) < lines_ * pitch_) resize_in_huge_pages(values_, lines_ * pitch_);
        std::fill(values_.begin() + lines * pitch_, values_.begin() + lines_ * pitch_, T{});
    }

    int64_t lines() const { return lines_; }
    int64_t pitch() const { return pitch_; }
    std::span<T> operator[](int64_t line) { return std::span(values_).subspan(line * pitch_, columns_); }
    std::span<const T> operator[](int64_t line) const { return std::span(values_).subspan(line * pitch_, columns_); }

  private:
    std::vector<T> values_;
    int64_t lines_ = 0;
    int64_t columns_ = 0;
    int64_t pitch_ = 0;
};

// For each line and channel.
template <class T>
struct BlockSums {
    int64_t lines = 0;
    std::vector<T> values;  // [channel / kPanel][line][kPanel]

    int64_t place(int64_t line, int64_t channel) const {
        return (channel / kPanel * lines + line) * kPanel + channel % kPanel;
    }
    T at(int64_t line, int64_t channel) const { return values[place(line, channel)]; }
};

// They come with the extremes that they pass through, from one panel to the next.
struct ExactSums : BlockSums<double> {
    std::vector<double> least;
    std::vector<double> most;

    // No run of whole panels has a larger sum.
    double range(int64_t line, int64_t channel) const {
        return most[place(line, channel)] - least[place(line, channel)];
    }
};

// Of each line with each column's row.
void dot_products(const BlockMatrix<double>& lines, const PackedRows& x, Panels panels, BlockMatrix<double>& products);

// The sums of the columns' rows, under each line's weights.
void weighted_sums(const BlockMatrix<double>& weights, const PackedRows& x, Panels panels, ExactSums& sums);

// Error terms are summed in fp32, over rows that are divided by their unit. A magnitude that is not zero is raised
// to this, which keeps its products normal.
constexpr float kLeastMagnitude = 0x1p-30F;
enum class Form { Values, Magnitudes, Squares };

void weighted_sums(const BlockMatrix<float>& weights, const PackedRows& x, Form form, Panels panels,
                   BlockSums<float>& sums);

// Takes each x to exp(x - top), which must not exceed 1, and -infinity to -0.
void exponentiate(std::span<double> scores, double top);

}  // namespace rankcheck::golden
