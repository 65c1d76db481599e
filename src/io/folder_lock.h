// Keeps a second job out of a folder for as long as the first one lives.
#pragma once

#include <optional>
#include <string>

#include "io/file_descriptor.h"

namespace rankcheck {

class FolderLock {
  public:
    static constexpr const char* kFile = ".lock";

    // Waits a moment for a job that is dying, and then refuses.
    explicit FolderLock(const std::string& folder);
    ~FolderLock();
    FolderLock(const FolderLock&) = delete;
    FolderLock& operator=(const FolderLock&) = delete;

    // False on a file system without locks.
    bool held() const { return held_; }

  private:
    std::string path_;
    std::optional<FileDescriptor> file_;
    bool held_ = false;
};

}  // namespace rankcheck
