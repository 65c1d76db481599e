#include "io/hdf5_file.h"

#include <cerrno>
#include <cstring>
#include <utility>

#include "core/error.h"
#include "core/slabs.h"
#include "core/text.h"
#include "io/hdf5_library.h"
#include "io/input_file.h"

namespace rankcheck {
namespace {

using hdf5::Handle;
using hdf5::text_type;

hid_t storage_type(DType dtype) {
    switch (dtype) {
        case DType::Fp64: return H5T_IEEE_F64LE;
        case DType::Int4:
        case DType::Int8: return H5T_STD_I8LE;
        case DType::Int32: return H5T_STD_I32LE;
        case DType::Bool: return H5T_STD_U8LE;
        default: return H5T_IEEE_F32LE;
    }
}

}  // namespace

Hdf5File::Hdf5File(const std::string& path, std::string name, bool writing)
    : name_(std::move(name)), writing_(writing) {
    file_ = checked(writing ? hdf5::create_file(path) : hdf5::open_file(path), "its header");
}

Hdf5File Hdf5File::open(const std::string& path) {
    const InputFile readable(path, Access::Sequential);  // says why, if it is not
    return {path, printable(path), false};
}

Hdf5File Hdf5File::create(const std::string& path, const std::string& reported_as) {
    return {path, printable(reported_as), true};
}

std::string Hdf5File::library_version() {
    hdf5::start();
    unsigned major = 0;
    unsigned minor = 0;
    unsigned release = 0;
    H5get_libversion(&major, &minor, &release);
    return fmt::format("{}.{}.{}", major, minor, release);
}

Hdf5File::~Hdf5File() {
    if (file_ >= 0) H5Fclose(file_);
}

void Hdf5File::close() {
    checked(H5Fclose(std::exchange(file_, -1)), "its last blocks");
}

int64_t Hdf5File::checked(int64_t result, const std::string& what) const {
    if (result >= 0) return result;
    if (writing_) {
        could_not_run("cannot write {}: {}", name_, errno != 0 ? std::strerror(errno) : "HDF5 refused " + what);
    }
    bad_input("{} is damaged, cut short or not one of rankcheck's HDF5 files: cannot read {}", name_, printable(what));
}

void Hdf5File::reserve(const std::string& dataset, const Shape& shape, DType dtype) {
    const std::vector<hsize_t> extents(shape.begin(), shape.end());
    const Handle space(checked(H5Screate_simple(static_cast<int>(extents.size()), extents.data(), nullptr), dataset));
    const Handle links(H5Pcreate(H5P_LINK_CREATE));
    H5Pset_create_intermediate_group(*links, 1);
    const Handle data(checked(
        H5Dcreate2(file_, dataset.c_str(), storage_type(dtype), *space, *links, H5P_DEFAULT, H5P_DEFAULT), dataset));
    set(dataset, "dtype", name_of(dtype));
}

void Hdf5File::write(const std::string& dataset, const Shape& shape, DType dtype, int64_t memory_type,
                     const void* values) {
    reserve(dataset, shape, dtype);
    const Handle data(checked(H5Dopen2(file_, dataset.c_str(), H5P_DEFAULT), dataset));
    if (elements(shape) > 0) checked(H5Dwrite(*data, memory_type, H5S_ALL, H5S_ALL, H5P_DEFAULT, values), dataset);
    checked(H5Dflush(*data), dataset);  // a failure on closing the dataset would go unseen
}

void Hdf5File::with_rows(const std::string& dataset, Range rows,
                         const std::function<int64_t(int64_t, int64_t, int64_t)>& transfer) const {
    const Slabs slabs(shape(dataset));
    const Shape own = slabs.shape_of(rows);
    if (elements(own) == 0) return;
    const std::vector<hsize_t> extents(own.begin(), own.end());
    std::vector<hsize_t> start(own.size());
    start[slabs.axis()] = rows.begin;
    const Handle data(checked(H5Dopen2(file_, dataset.c_str(), H5P_DEFAULT), dataset));
    const Handle part(checked(H5Dget_space(*data), dataset));
    const Handle given(checked(H5Screate_simple(static_cast<int>(extents.size()), extents.data(), nullptr), dataset));
    checked(H5Sselect_hyperslab(*part, H5S_SELECT_SET, start.data(), nullptr, extents.data(), nullptr), dataset);
    checked(transfer(*data, *given, *part), dataset);
    if (writing_) checked(H5Dflush(*data), dataset);
}

void Hdf5File::write_rows(const std::string& dataset, Range rows, std::span<const float> values) {
    with_rows(dataset, rows, [&](hid_t data, hid_t given, hid_t part) {
        return H5Dwrite(data, H5T_NATIVE_FLOAT, given, part, H5P_DEFAULT, values.data());
    });
}

void Hdf5File::write_rows(const std::string& dataset, Range rows, std::span<const double> values) {
    with_rows(dataset, rows, [&](hid_t data, hid_t given, hid_t part) {
        return H5Dwrite(data, H5T_NATIVE_DOUBLE, given, part, H5P_DEFAULT, values.data());
    });
}

std::vector<double> Hdf5File::read_rows(const std::string& dataset, Range rows) const {
    std::vector<double> values(Slabs(shape(dataset)).elements_of(rows).size());
    with_rows(dataset, rows, [&](hid_t data, hid_t given, hid_t part) {
        return H5Dread(data, H5T_NATIVE_DOUBLE, given, part, H5P_DEFAULT, values.data());
    });
    return values;
}

void Hdf5File::write(const std::string& dataset, const Shape& shape, DType dtype, std::span<const double> values) {
    write(dataset, shape, dtype, H5T_NATIVE_DOUBLE, values.data());
}

void Hdf5File::write(const std::string& dataset, const Shape& shape, DType dtype, std::span<const float> values) {
    write(dataset, shape, dtype, H5T_NATIVE_FLOAT, values.data());
}

void Hdf5File::set(const std::string& object, const std::string& attribute, const std::string& text) {
    const Handle type(text_type());
    const Handle space(H5Screate(H5S_SCALAR));
    const Handle handle(checked(H5Acreate_by_name(file_, object.c_str(), attribute.c_str(), *type, *space, H5P_DEFAULT,
                                                  H5P_DEFAULT, H5P_DEFAULT),
                                attribute));
    const char* characters = text.c_str();
    checked(H5Awrite(*handle, *type, static_cast<const void*>(&characters)), attribute);
}

void Hdf5File::set(const std::string& object, const std::string& attribute, int64_t number) {
    const Handle space(H5Screate(H5S_SCALAR));
    const Handle handle(checked(H5Acreate_by_name(file_, object.c_str(), attribute.c_str(), H5T_STD_I64LE, *space,
                                                  H5P_DEFAULT, H5P_DEFAULT, H5P_DEFAULT),
                                attribute));
    checked(H5Awrite(*handle, H5T_NATIVE_INT64, &number), attribute);
}

bool Hdf5File::has(const std::string& dataset) const {
    return H5Lexists(file_, dataset.c_str(), H5P_DEFAULT) > 0;
}

bool Hdf5File::has(const std::string& object, const std::string& attribute) const {
    return H5Aexists_by_name(file_, object.c_str(), attribute.c_str(), H5P_DEFAULT) > 0;
}

Shape Hdf5File::shape(const std::string& dataset) const {
    const Handle data(checked(H5Dopen2(file_, dataset.c_str(), H5P_DEFAULT), dataset));
    const Handle space(checked(H5Dget_space(*data), dataset));
    std::vector<hsize_t> extents(checked(H5Sget_simple_extent_ndims(*space), dataset));
    checked(H5Sget_simple_extent_dims(*space, extents.data(), nullptr), dataset);
    Shape result;
    double count = 1;
    for (const hsize_t extent : extents) {
        result.push_back(static_cast<int64_t>(extent));
        count *= std::max(1.0, static_cast<double>(extent));
    }
    checked(count <= kMostElements ? 0 : -1, dataset);
    return result;
}

DType Hdf5File::dtype(const std::string& dataset) const {
    const std::optional<DType> named = parse_dtype(text(dataset, "dtype"));
    if (!named) bad_input("{}: {} has an unknown dtype", name_, printable(dataset));
    return *named;
}

std::vector<double> Hdf5File::read(const std::string& dataset) const {
    const int64_t count = elements(shape(dataset));
    const Handle data(checked(H5Dopen2(file_, dataset.c_str(), H5P_DEFAULT), dataset));
    // No more is allocated than the file could hold, even when packed by h5repack.
    constexpr hsize_t kMostCompression = 1032;
    hsize_t file_bytes = 0;
    H5Fget_filesize(file_, &file_bytes);
    checked(static_cast<hsize_t>(count) / kMostCompression <= file_bytes ? 0 : -1, dataset);
    std::vector<double> values(count);
    if (count > 0) checked(H5Dread(*data, H5T_NATIVE_DOUBLE, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()), dataset);
    return values;
}

std::string Hdf5File::text(const std::string& object, const std::string& attribute) const {
    const Handle handle(
        checked(H5Aopen_by_name(file_, object.c_str(), attribute.c_str(), H5P_DEFAULT, H5P_DEFAULT), attribute));
    checked(H5Sget_simple_extent_npoints(*Handle(H5Aget_space(*handle))) == 1 ? 0 : -1, attribute);
    char* characters = nullptr;
    checked(H5Aread(*handle, *Handle(text_type()), static_cast<void*>(&characters)), attribute);
    std::string result = characters != nullptr ? characters : "";
    H5free_memory(characters);
    return result;
}

int64_t Hdf5File::number(const std::string& object, const std::string& attribute) const {
    const Handle handle(
        checked(H5Aopen_by_name(file_, object.c_str(), attribute.c_str(), H5P_DEFAULT, H5P_DEFAULT), attribute));
    checked(H5Sget_simple_extent_npoints(*Handle(H5Aget_space(*handle))) == 1 ? 0 : -1, attribute);
    int64_t result = 0;
    checked(H5Aread(*handle, H5T_NATIVE_INT64, &result), attribute);
    return result;
}

}  // namespace rankcheck
