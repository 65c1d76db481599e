#include "io/npy.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/error.h"
#include "core/text.h"
#include "io/file.h"

namespace rankcheck {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kLargestHeader = 1 << 16;
constexpr size_t kMostAxes = 32;

struct NpyHeader {
    std::string descr;
    bool fortran_order = false;
    Shape shape;
};

// Reads the Python dictionary {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class HeaderParser {
  public:
    HeaderParser(std::string_view text, const std::string& path) : rest_(text), path_(path) {}

    NpyHeader parse() {
        NpyHeader header;
        Names seen;
        expect("{");
        while (!accept("}")) {
            const std::string key = quoted();
            expect(":");
            if (key == "descr") {
                if (accept("[")) bad_input("{} holds records with named fields, not numbers", path_);
                header.descr = quoted();
            } else if (key == "fortran_order") {
                header.fortran_order = accept("True");
                if (!header.fortran_order) expect("False");
            } else if (key == "shape") {
                header.shape = tuple();
            } else {
                damaged();
            }
            if (contains(seen, key)) damaged();
            seen.push_back(key);
            accept(",");
        }
        if (seen.size() != 3) damaged();
        return header;
    }

  private:
    [[noreturn]] void damaged() const { bad_input("{} has a damaged .npy header", path_); }

    bool accept(std::string_view token) {
        rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
        if (!rest_.starts_with(token)) return false;
        rest_.remove_prefix(token.size());
        return true;
    }

    void expect(std::string_view token) {
        if (!accept(token)) damaged();
    }

    std::string quoted() {
        const char quote = accept("'") ? '\'' : '"';
        if (quote == '"') expect("\"");
        const size_t end = rest_.find(quote);
        if (end == std::string_view::npos) damaged();
        std::string text(rest_.substr(0, end));
        rest_.remove_prefix(end + 1);
        return text;
    }

    Shape tuple() {
        Shape shape;
        expect("(");
        while (!accept(")")) {
            int64_t extent = 0;
            const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
            if (error != std::errc() || extent < 0 || shape.size() == kMostAxes) damaged();
            rest_.remove_prefix(end - rest_.data());
            shape.push_back(extent);
            accept("L");  // Python 2
            accept(",");
        }
        return shape;
    }

    std::string_view rest_;
    const std::string& path_;
};

DType npy_dtype(std::string_view descr, std::optional<DType> untyped, const std::string& path) {
    constexpr std::array<std::pair<std::string_view, DType>, 13> kCodes = {{
        {"f8", DType::Fp64},
        {"f4", DType::Fp32},
        {"f2", DType::Fp16},
        {"f1", DType::Fp8E5M2},
        {"b1", DType::Bool},
        {"i1", DType::Int8},
        {"i2", DType::Int16},
        {"i4", DType::Int32},
        {"i8", DType::Int64},
        {"u1", DType::Uint8},
        {"u2", DType::Uint16},
        {"u4", DType::Uint32},
        {"u8", DType::Uint64},
    }};
    const std::string_view code = descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size()));
    for (const auto& [name, dtype] : kCodes) {
        if (code == name) return dtype;
    }
    if (code.starts_with('O')) {
        bad_input("{} holds pickled Python objects, which are never read; save an array of numbers", path);
    }
    if (code != "V1" && code != "V2") {
        bad_input("{} has the unsupported type '{}'; save it as float32", path, printable(descr));
    }
    if (!untyped || size_of(*untyped) != code[1] - '0') {
        bad_input("{} holds raw {}-byte values and does not say of which type{}; save it as float32{}", path, code[1],
                  untyped ? fmt::format(", and they are not {}", name_of(*untyped)) : "",
                  untyped ? "" : ", or pass --dtype");
    }
    return *untyped;
}

class NpyTensor final : public StoredTensor {
  public:
    NpyTensor(const std::string& path, std::optional<DType> untyped) : path_(path), file_(path) {
        const std::string name = printable(path);
        std::string_view rest = file_.bytes();
        header_ = HeaderParser(take_header(rest, name), name).parse();
        dtype_ = npy_dtype(header_.descr, untyped, name);
        double needed = static_cast<double>(size_of(dtype_));
        for (const int64_t extent : header_.shape) needed *= static_cast<double>(extent);
        if (needed != static_cast<double>(rest.size())) {
            bad_input("{} {}: {} of {} takes {:.0f} bytes, but it holds {}", name,
                      needed > static_cast<double>(rest.size()) ? "is cut short" : "is longer than its header says",
                      to_string(header_.shape), name_of(dtype_), needed, rest.size());
        }
        data_ = rest.data();
    }

    const std::string& path() const override { return path_; }
    const Shape& shape() const override { return header_.shape; }
    DType dtype() const override { return dtype_; }

    void read(int64_t offset, std::span<double> values) const override {
        if (offset + std::ssize(values) > elements(shape())) {
            bad_input("{} has shape {}, which is too small", printable(path_), to_string(shape()));
        }
        const int64_t size = size_of(dtype_);
        const bool swapped = header_.descr.starts_with('>');
        for (int64_t i = 0; i < std::ssize(values); ++i) {
            const int64_t index = header_.fortran_order ? column_major(offset + i) : offset + i;
            std::array<char, 8> reversed{};
            if (swapped) std::reverse_copy(data_ + index * size, data_ + (index + 1) * size, reversed.begin());
            values[i] = swapped ? load(dtype_, reversed.data(), 0) : load(dtype_, data_, index);
        }
    }

  private:
    static std::string_view take_header(std::string_view& rest, const std::string& name) {
        if (rest.starts_with("PK")) {
            bad_input("{} is a zip archive (.npz or a PyTorch pickle); save one array with numpy.save", name);
        }
        if (!rest.starts_with(kMagic.substr(0, rest.size()))) bad_input("{} is not a .npy file", name);
        if (rest.size() < 12) bad_input("{} is cut short: it has only {} bytes", name, rest.size());
        const int version = static_cast<unsigned char>(rest[kMagic.size()]);
        if (version < 1 || version > 3) bad_input("{} is .npy version {}; only 1 to 3 can be read", name, version);
        const DType length_type = version == 1 ? DType::Uint16 : DType::Uint32;
        const auto length = static_cast<size_t>(load(length_type, &rest[8], 0));
        rest.remove_prefix(8 + size_of(length_type));
        if (length > kLargestHeader) {
            bad_input("{} claims a header of {} bytes; the limit is {}", name, length, kLargestHeader);
        }
        if (length > rest.size()) bad_input("{} is cut short inside its header", name);
        const std::string_view header = rest.substr(0, length);
        rest.remove_prefix(length);
        return header;
    }

    int64_t column_major(int64_t index) const {
        int64_t result = 0;
        for (size_t axis = shape().size(); axis-- > 0; index /= shape()[axis]) {
            result = result * shape()[axis] + index % shape()[axis];
        }
        return result;
    }

    std::string path_;
    MappedFile file_;
    NpyHeader header_;
    DType dtype_;
    const char* data_;
};

}  // namespace

std::unique_ptr<StoredTensor> open_npy(const std::string& path, std::optional<DType> untyped) {
    return std::make_unique<NpyTensor>(path, untyped);
}

}  // namespace rankcheck
