// Cuts a tensor into runs of rows, so that no more than one need be in memory.
#pragma once

#include <algorithm>

#include "core/tensor.h"

namespace rankcheck {

// The rows are those of the first axis that is longer than 1, but never of a matrix's last.
class Slabs {
  public:
    static constexpr int64_t kUsualElements = int64_t{1} << 21;

    explicit Slabs(Shape shape) : shape_(std::move(shape)) {
        while (axis_ + 2 < shape_.size() && shape_[axis_] == 1) ++axis_;
        row_length_ = elements({shape_.begin() + static_cast<ptrdiff_t>(axis_) + 1, shape_.end()});
        rows_in_one_ = std::max<int64_t>(1, kUsualElements / std::max<int64_t>(1, row_length_));
    }

    size_t axis() const { return axis_; }
    int64_t largest() const { return std::min(rows_in_one_, shape_[axis_]) * row_length_; }  // in elements
    // Even a tensor without elements has one.
    int64_t count() const { return row_length_ == 0 ? 1 : std::max<int64_t>(1, ceil_div(shape_[axis_], rows_in_one_)); }

    Range rows(int64_t index) const { return even_part(shape_[axis_], count(), index); }
    Range elements_of(Range rows) const { return {rows.begin * row_length_, rows.end * row_length_}; }
    Shape shape_of(Range rows) const {
        Shape shape = shape_;
        shape[axis_] = rows.size();
        return shape;
    }

  private:
    Shape shape_;
    size_t axis_ = 0;
    int64_t row_length_;
    int64_t rows_in_one_;
};

}  // namespace rankcheck
