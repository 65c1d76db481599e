// The files of [case.inputs], opened as they are asked for.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "core/keys.h"
#include "core/stored_tensor.h"

namespace rankcheck {

struct TensorReader {
    std::function<std::unique_ptr<StoredTensor>(const std::string& name, const TensorHints& hints)> open;
    std::function<int(const std::string& pattern)> count_ranks;
};

class InputFiles {
  public:
    InputFiles(const Value& inputs, const std::string& subject, TensorReader reader);

    bool has(std::string_view name) const { return keys_.has(name); }
    const Keys& keys() const { return keys_; }

    // For an input that declares no dtype: the type of opaque values, and of a raw file.
    void assume_type(const std::string& name, DType opaque, std::optional<DType> raw);

    // Otherwise a file without elements is refused.
    void allow_empty(const std::string& name) { may_be_empty_.push_back(name); }

    const StoredTensor& get(const std::string& name, int rank) const;

    // The most ranks that an input with {rank} has files for, or 1. Refuses a gap.
    int count_ranks() const;

    // For a job that would use only a part of a capture.
    [[noreturn]] void refuse_capture(int captured, int job_ranks) const;

    // False too for a raw file whose shape was not given.
    bool has_shape(const std::string& name) const { return has(name) && !get(name, 0).shapeless(); }

    // The name of such an input, or "".
    std::string first_shapeless() const;

    // The shape of a file that must have one extent for each of `axes`, such as "[bs, hidden]".
    Shape shape(const std::string& name, int rank, const Names& axes) const;

    // From now on shape() wants this axis in front of those that it is given, and leaves it out.
    void expect_leading_axis(const std::string& axis) { leading_axes_ = {axis}; }

  private:
    // Gives an Error of `step` the input's name and line.
    void for_input(const std::string& name, const std::function<void()>& step) const;

    Value inputs_;
    Keys keys_;
    TensorReader reader_;
    Names leading_axes_;
    Names may_be_empty_;
    std::map<std::string, TensorHints> hints_;
    mutable std::mutex mutex_;
    mutable std::map<std::string, std::unique_ptr<StoredTensor>> opened_;
};

}  // namespace rankcheck
