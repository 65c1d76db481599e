// A regular file that is read at offsets. Failing to open or to read it is bad input.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "core/stored_tensor.h"

namespace rankcheck {

// With Access::Random the file is mapped and its descriptor closed, since a case with thousands of files would
// otherwise run out of descriptors.
class InputFile {
  public:
    InputFile(const std::string& path, Access access);
    // A file that was unpacked into memory.
    InputFile(std::string name, Bytes content);
    ~InputFile();
    InputFile(const InputFile&) = delete;
    InputFile& operator=(const InputFile&) = delete;

    const std::string& path() const { return path_; }
    int64_t size() const { return size_; }

    void read(int64_t offset, std::span<std::byte> bytes) const;

    // Up to `most` bytes from `offset`, or fewer if the file ends first.
    std::string text(int64_t offset, int64_t most) const;

    uint64_t digest() const;

  private:
    std::string path_;
    int64_t size_ = 0;
    int descriptor_ = -1;
    std::byte* mapping_ = nullptr;
    Bytes content_;
};

}  // namespace rankcheck
