// A regular file that is read at offsets. Failing to open or to read it is bad input.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "core/stored_tensor.h"

namespace rankcheck {

// For random access it is mapped and holds no descriptor, of which a case with thousands of files would run out.
class InputFile {
  public:
    InputFile(const std::string& path, Access access);
    ~InputFile();
    InputFile(const InputFile&) = delete;
    InputFile& operator=(const InputFile&) = delete;

    const std::string& path() const { return path_; }
    int64_t size() const { return size_; }

    void read(int64_t offset, std::span<std::byte> bytes) const;

    // As many of these bytes as the file has.
    std::string text(int64_t offset, int64_t most) const;

    uint64_t digest() const;

  private:
    std::string path_;
    int64_t size_ = 0;
    int descriptor_ = -1;
    std::byte* mapping_ = nullptr;
};

}  // namespace rankcheck
