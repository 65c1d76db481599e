// Whole datasets and attributes, for rankcheck's own HDF5 files.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/tensor.h"

namespace rankcheck {

class Hdf5File {
  public:
    // A file that cannot be read is bad input. One that cannot be written is named as `reported_as`.
    static Hdf5File open(const std::string& path);
    static Hdf5File create(const std::string& path, const std::string& reported_as);
    static std::string library_version();

    ~Hdf5File();
    Hdf5File(const Hdf5File&) = delete;
    Hdf5File& operator=(const Hdf5File&) = delete;

    // Stores values of `dtype` in a standard type that holds them exactly, and names `dtype` in an attribute.
    void write(const std::string& dataset, const Shape& shape, DType dtype, std::span<const double> values);
    void write(const std::string& dataset, const Shape& shape, DType dtype, std::span<const float> values);
    // The same in pieces: a dataset without values, and then the rows of its Slabs.
    void reserve(const std::string& dataset, const Shape& shape, DType dtype);
    void write_rows(const std::string& dataset, Range rows, std::span<const float> values);
    void write_rows(const std::string& dataset, Range rows, std::span<const double> values);
    void set(const std::string& object, const std::string& attribute, const std::string& text);
    void set(const std::string& object, const std::string& attribute, int64_t number);

    // Reports what could not be flushed, as the destructor cannot.
    void close();

    bool has(const std::string& dataset) const;
    bool has(const std::string& object, const std::string& attribute) const;
    Shape shape(const std::string& dataset) const;
    DType dtype(const std::string& dataset) const;
    std::vector<double> read(const std::string& dataset) const;
    std::vector<double> read_rows(const std::string& dataset, Range rows) const;
    std::string text(const std::string& object, const std::string& attribute) const;
    int64_t number(const std::string& object, const std::string& attribute) const;

  private:
    Hdf5File(const std::string& path, std::string name, bool writing);
    void write(const std::string& dataset, const Shape& shape, DType dtype, int64_t memory_type, const void* values);

    // Calls transfer(dataset, space in memory, space in the file), which returns a status.
    void with_rows(const std::string& dataset, Range rows,
                   const std::function<int64_t(int64_t, int64_t, int64_t)>& transfer) const;

    // Passes on a handle or status, and throws if it is negative.
    int64_t checked(int64_t result, const std::string& what) const;

    std::string name_;
    bool writing_;
    int64_t file_ = -1;
};

}  // namespace rankcheck
