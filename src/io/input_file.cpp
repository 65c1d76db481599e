#include "io/input_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "core/digest.h"
#include "core/error.h"
#include "core/text.h"
#include "io/file_descriptor.h"

namespace rankcheck {

InputFile::InputFile(const std::string& path, Access access) : path_(path) {
    FileDescriptor file(path, O_RDONLY | O_NONBLOCK);
    struct stat status {};
    if (file.number() < 0 || fstat(file.number(), &status) != 0) cannot_read(path);
    if (!S_ISREG(status.st_mode)) {
        bad_input("{} is {}", printable(path), S_ISDIR(status.st_mode) ? "a folder, not a file" : "not a regular file");
    }
    size_ = status.st_size;
    if (access == Access::Sequential) {
        descriptor_ = file.release();
    } else if (size_ > 0) {
        void* data = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.number(), 0);
        if (data == MAP_FAILED) cannot_read(path);
        mapping_ = static_cast<std::byte*>(data);
    }
}

InputFile::InputFile(std::string name, Bytes content)
    : path_(std::move(name)), size_(std::ssize(content)), content_(std::move(content)) {}

InputFile::~InputFile() {
    if (mapping_ != nullptr) munmap(mapping_, size_);
    if (descriptor_ >= 0) close(descriptor_);
}

void InputFile::read(int64_t offset, std::span<std::byte> bytes) const {
    if (offset > size_ - std::ssize(bytes)) bad_input("{} is cut short", printable(path_));
    if (descriptor_ < 0) {
        std::copy_n((mapping_ != nullptr ? mapping_ : content_.data()) + offset, bytes.size(), bytes.begin());
        return;
    }
    while (!bytes.empty()) {
        const ssize_t count = pread(descriptor_, bytes.data(), bytes.size(), offset);
        if (count == 0) bad_input("{} was cut short while it was being read", printable(path_));
        if (count < 0 && errno != EINTR) cannot_read(path_);
        bytes = bytes.subspan(std::max<ssize_t>(count, 0));
        offset += std::max<ssize_t>(count, 0);
    }
}

std::string InputFile::text(int64_t offset, int64_t most) const {
    std::string result(std::max<int64_t>(0, std::min(most, size_ - offset)), '\0');
    if (!result.empty()) read(offset, std::as_writable_bytes(std::span(result)));
    return result;
}

uint64_t InputFile::digest() const {
    constexpr int64_t kPiece = 1 << 20;
    RunningDigest result;
    for (int64_t offset = 0; offset < size_; offset += kPiece) {
        const std::string piece = text(offset, kPiece);
        result.add(std::as_bytes(std::span(piece)));
    }
    return result.value();
}

}  // namespace rankcheck
