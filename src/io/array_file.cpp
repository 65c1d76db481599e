#include "io/array_file.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/error.h"
#include "core/text.h"
#include "io/stored_type.h"
#include "io/windowed_tensor.h"

namespace rankcheck {
namespace {

class RowMajorArray final : public StoredTensor {
  public:
    RowMajorArray(std::unique_ptr<InputFile> file, Header header, const ArrayLayout& layout)
        : StoredTensor(std::move(header)), file_(std::move(file)), layout_(layout) {}

  private:
    static constexpr int64_t kPieceBytes = 1 << 16;

    void read_inside(int64_t offset, std::span<double> values) const override {
        const int64_t size = size_of(dtype());
        alignas(64) std::array<std::byte, kPieceBytes> buffer;
        while (!values.empty()) {
            const std::span<double> piece = values.first(std::min(std::ssize(values), kPieceBytes / size));
            if (layout_.packed) {
                const int64_t odd = offset % 2;
                file_->read(layout_.offset + offset / 2, std::span(buffer).first(ceil_div(odd + std::ssize(piece), 2)));
                for (int64_t i = odd; i < odd + std::ssize(piece); ++i) {
                    piece[i - odd] = decode(dtype(), std::to_integer<unsigned>(buffer[i / 2]) >> i % 2 * 4 & 0xF);
                }
            } else {
                const std::span<std::byte> bytes = std::span(buffer).first(piece.size() * size);
                file_->read(layout_.offset + offset * size, bytes);
                if (layout_.big_endian) swap_byte_order(bytes, size);
                load_array(dtype(), bytes.data(), piece);
            }
            values = values.subspan(piece.size());
            offset += std::ssize(piece);
        }
    }

    std::unique_ptr<InputFile> file_;
    ArrayLayout layout_;
};

class ColumnMajorArray final : public WindowedTensor {
  public:
    ColumnMajorArray(std::unique_ptr<InputFile> file, Header header, const ArrayLayout& layout)
        : WindowedTensor(std::move(header), layout.access), file_(std::move(file)), layout_(layout) {}

  private:
    // Walks the box in the file's order, with the first axis fastest.
    void fill(const Box& box, std::span<std::byte> bytes) const override {
        const int64_t size = size_of(dtype());
        const size_t axes = shape().size();
        Shape from_step(axes, size);
        Shape to_step(axes, size);
        for (size_t axis = 1; axis < axes; ++axis) {
            from_step[axis] = from_step[axis - 1] * shape()[axis - 1];
            to_step[axes - 1 - axis] = to_step[axes - axis] * box.extents[axes - axis];
        }
        int64_t from = layout_.offset;
        for (size_t axis = 0; axis < axes; ++axis) from += box.start[axis] * from_step[axis];

        std::array<std::byte, 1 << 13> buffer;
        Range buffered;
        Shape at(axes);
        for (int64_t to = 0, left = elements(box.extents); left > 0; --left) {
            if (!buffered.holds(from)) {
                buffered = {from, std::min(from + std::ssize(buffer), file_->size())};
                file_->read(from, std::span(buffer).first(buffered.size()));
            }
            std::copy_n(&buffer[from - buffered.begin], size, &bytes[to]);
            for (size_t axis = 0; axis < axes; ++axis) {
                const int64_t move = ++at[axis] < box.extents[axis] ? 1 : 1 - std::exchange(at[axis], 0);
                from += move * from_step[axis];
                to += move * to_step[axis];
                if (move == 1) break;
            }
        }
        if (layout_.big_endian) swap_byte_order(bytes, size);
    }

    std::unique_ptr<InputFile> file_;
    ArrayLayout layout_;
};

}  // namespace

std::unique_ptr<StoredTensor> open_array(std::unique_ptr<InputFile> file, StoredTensor::Header header,
                                         const ArrayLayout& layout) {
    if (layout.column_major) return std::make_unique<ColumnMajorArray>(std::move(file), std::move(header), layout);
    return std::make_unique<RowMajorArray>(std::move(file), std::move(header), layout);
}

std::unique_ptr<StoredTensor> open_raw(std::unique_ptr<InputFile> file, const TensorHints& hints) {
    const std::string name = printable(file->path());
    const std::optional<DType> dtype = hints.dtype ? hints.dtype : hints.raw_dtype;
    if (!dtype) bad_input("{} is a raw file, which does not say of which type it is; {}", name, hints.how_to_declare);
    const int bits = info(*dtype).bits;
    if (hints.shape) {
        require_stored_bytes(name, *hints.shape, *dtype, file->size(), "the shape given");
    } else if (file->size() % size_of(*dtype) != 0) {
        bad_input("{} is cut short, or is not {}: its {} bytes are no whole number of values", name, name_of(*dtype),
                  file->size());
    }
    StoredTensor::Header header{file->path(), hints.shape.value_or(Shape{file->size() * 8 / bits}), *dtype,
                                !hints.shape};
    return open_array(std::move(file), std::move(header), {.packed = bits == 4, .access = hints.access});
}

}  // namespace rankcheck
