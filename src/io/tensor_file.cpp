#include "io/tensor_file.h"

#include <algorithm>
#include <mutex>

#include "core/error.h"
#include "core/text.h"
#include "io/hdf5_file.h"
#include "io/npy.h"

namespace rankcheck {
namespace {

// Read at once, because the HDF5 library may not be called from several threads.
class Hdf5Tensor final : public StoredTensor {
  public:
    Hdf5Tensor(const std::string& path, const std::string& dataset) : name_(path + ":" + dataset) {
        static std::mutex library;
        const std::lock_guard lock(library);
        const Hdf5File file = Hdf5File::open(path);
        if (!file.has(dataset)) bad_input("{} has no dataset {}", printable(path), printable(dataset));
        shape_ = file.shape(dataset);
        dtype_ = file.dtype(dataset);
        values_ = file.read(dataset);
    }

    const std::string& path() const override { return name_; }
    const Shape& shape() const override { return shape_; }
    DType dtype() const override { return dtype_; }

    void read(int64_t offset, std::span<double> values) const override {
        if (offset + values.size() > values_.size()) {
            bad_input("{} has shape {}, which is too small", printable(name_), to_string(shape_));
        }
        std::copy_n(values_.begin() + offset, values.size(), values.begin());
    }

  private:
    std::string name_;
    Shape shape_;
    DType dtype_;
    std::vector<double> values_;
};

}  // namespace

std::unique_ptr<StoredTensor> open_tensor(const std::string& name, std::optional<DType> untyped) {
    constexpr std::string_view kHdf5 = ".h5:";
    const size_t at = name.rfind(kHdf5);
    if (at == std::string::npos) return open_npy(name, untyped);
    return std::make_unique<Hdf5Tensor>(name.substr(0, at + kHdf5.size() - 1), name.substr(at + kHdf5.size()));
}

}  // namespace rankcheck
