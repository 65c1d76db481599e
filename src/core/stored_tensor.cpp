#include "core/stored_tensor.h"

#include <algorithm>

#include "core/error.h"
#include "core/text.h"

namespace rankcheck {

void StoredTensor::read(int64_t offset, std::span<double> values) const {
    if (offset + std::ssize(values) > elements(shape())) {
        bad_input("{} has shape {}, which is too small", printable(name()), to_string(shape()));
    }
    if (!values.empty()) read_inside(offset, values);
}

std::string StoredTensor::misfit(const Shape& wanted, const std::string& who, const std::string& axes) const {
    const int64_t count = elements(shape());
    if (shapeless() ? count == elements(wanted) : shape() == wanted) return "";
    const std::string needed = fmt::format("{} {}{}", who, to_string(wanted), axes.empty() ? "" : " (" + axes + ")");
    if (shapeless()) {
        return fmt::format("{} holds {} {} values, but {}, which is {}; is it cut short, or of another type?",
                           printable(name()), count, name_of(dtype()), needed, elements(wanted));
    }
    const bool reordered = std::is_permutation(shape().begin(), shape().end(), wanted.begin(), wanted.end());
    return fmt::format("{} has shape {}, but {}{}", printable(name()), to_string(shape()), needed,
                       reordered                   ? "; is it transposed?"
                       : count == elements(wanted) ? "; the sizes agree, so reshape it, minding the order of the axes"
                                                   : "");
}

}  // namespace rankcheck
