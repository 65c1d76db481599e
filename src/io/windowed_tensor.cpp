#include "io/windowed_tensor.h"

#include <algorithm>

namespace rankcheck {

WindowedTensor::WindowedTensor(Header header, Access access, int64_t least_window)
    : StoredTensor(std::move(header)),
      window_elements_(access == Access::Random ? kMostElements
                                                : std::max(least_window, int64_t{32} << 20) / size_of(dtype())) {}

std::shared_ptr<const WindowedTensor::Window> WindowedTensor::window_at(int64_t offset) const {
    const std::lock_guard lock(mutex_);
    if (window_ && window_->range.holds(offset)) return window_;
    window_.reset();

    Box box{coordinates(shape(), offset), Shape(shape().size(), 1)};
    int64_t count = 1;
    int64_t first = offset;
    for (size_t axis = shape().size(); axis-- > 0;) {
        const int64_t step = std::min(shape()[axis], window_elements_ / count);
        first -= box.start[axis] % step * count;
        box.start[axis] -= box.start[axis] % step;
        box.extents[axis] = std::min(step, shape()[axis] - box.start[axis]);
        count *= box.extents[axis];
        if (step < shape()[axis]) break;
    }
    auto window = std::make_shared<Window>(Window{{first, first + count}, Bytes(count * size_of(dtype()))});
    fill(box, window->bytes);
    return window_ = std::move(window);
}

void WindowedTensor::read_inside(int64_t offset, std::span<double> values) const {
    while (!values.empty()) {
        const std::shared_ptr<const Window> window = window_at(offset);
        const int64_t count = std::min(std::ssize(values), window->range.end - offset);
        load_array(dtype(), &window->bytes[(offset - window->range.begin) * size_of(dtype())], values.first(count));
        values = values.subspan(count);
        offset += count;
    }
}

}  // namespace rankcheck
