#include "io/folder_lock.h"

#include <sys/file.h>
#include <sys/stat.h>

#include <chrono>
#include <thread>

#include "core/progress.h"

namespace rankcheck {

FolderLock::FolderLock(const std::string& folder) : path_(folder + "/" + kFile) {
    constexpr int kAttempts = 60;
    for (int attempt = 0; attempt < kAttempts; ++attempt) {
        const int file = file_.emplace(path_, O_RDWR | O_CREAT).number();
        if (file < 0) cannot_write(path_);
        if (flock(file, LOCK_EX | LOCK_NB) == 0) {
            // The last holder may have removed the file that this one opened.
            struct stat opened {};
            struct stat named {};
            held_ = fstat(file, &opened) == 0 && stat(path_.c_str(), &named) == 0 && opened.st_ino == named.st_ino;
            if (held_) return;
        } else if (errno != EWOULDBLOCK && errno != EINTR) {
            return;
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
        progress::tick();
    }
    bad_input("another job is writing to {}; wait for it, or name another folder", printable(folder));
}

FolderLock::~FolderLock() {
    unlink(path_.c_str());
}

}  // namespace rankcheck
