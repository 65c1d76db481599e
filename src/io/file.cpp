#include "io/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <tuple>

#include "core/error.h"
#include "core/text.h"
#include "io/file_descriptor.h"
#include "io/text_stream.h"

namespace rankcheck {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kUnfinished = ".part";
constexpr size_t kLargestText = size_t{256} << 20;

void put_all(const FileDescriptor& out, std::string_view text, const std::string& reported_as) {
    if (out.number() < 0) cannot_write(reported_as);
    while (!text.empty()) {
        const ssize_t written = write(out.number(), text.data(), text.size());
        if (written < 0 && errno != EINTR) cannot_write(reported_as);
        text.remove_prefix(std::max<ssize_t>(written, 0));
    }
}

void put_text(const std::string& file, std::string_view text, const std::string& reported_as) {
    put_all(FileDescriptor(file, O_WRONLY | O_CREAT | O_TRUNC), text, reported_as);
}

// A temporary file that has no name until it is complete, so that not even a kill leaves a partial file. On a file
// system without O_TMPFILE, it has a hidden name instead.
class Temporary {
  public:
    explicit Temporary(const std::string& target)
        : target_(target),
          hidden_(fs::path(target).parent_path() /
                  fmt::format(".{}.{}{}", fs::path(target).filename().string(), getpid(), kUnfinished)),
          nameless_((fs::path(".") / target).parent_path().string(), O_TMPFILE | O_RDWR),
          path_(fmt::format("/proc/self/fd/{}", nameless_.number())) {
        if (access(path_.c_str(), W_OK) != 0) path_ = hidden_;
    }
    ~Temporary() { unlink(hidden_.c_str()); }
    Temporary(const Temporary&) = delete;
    Temporary& operator=(const Temporary&) = delete;

    const std::string& path() const { return path_; }

    // Syncs the file and gives it the target's name. Returns false, with errno set, if that fails or the name is taken.
    bool link_as_target() const {
        const FileDescriptor file(path_, O_WRONLY);
        if (file.number() < 0 || (fsync(file.number()) != 0 && errno != EINVAL)) cannot_write(target_);
        return link_as(target_);
    }

    void replace_target() const {
        if (path_ != hidden_) unlink(hidden_.c_str());
        if ((path_ != hidden_ && !link_as(hidden_)) || rename(hidden_.c_str(), target_.c_str()) != 0) {
            cannot_write(target_);
        }
    }

  private:
    bool link_as(const std::string& name) const {
        return linkat(AT_FDCWD, path_.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
    }

    std::string target_;
    std::string hidden_;
    FileDescriptor nameless_;
    std::string path_;
};

}  // namespace

std::string read_text(const std::string& path) {
    std::string text;
    stream_text(path, [&](std::string_view piece) {
        text += piece;
        if (text.size() > kLargestText) {
            bad_input("{} is larger than {}, too large for a text file", printable(path), byte_size(kLargestText));
        }
    });
    return text;
}

void write_whole(const std::string& path, const std::function<void(const std::string&)>& write) {
    const Temporary temporary(path);
    write(temporary.path());
    if (!temporary.link_as_target()) temporary.replace_target();
}

void write_text(const std::string& path, std::string_view text) {
    write_whole(path, [&](const std::string& temporary) { put_text(temporary, text, path); });
}

void append_rows(const std::string& path, std::string_view header, std::string_view rows) {
    const FileDescriptor file(path, O_RDWR | O_CREAT | O_APPEND);
    if (file.number() < 0) cannot_write(path);
    flock(file.number(), LOCK_EX);  // if locking fails, the rows still go out in a single write
    const off_t size = lseek(file.number(), 0, SEEK_END);
    char last = '\n';
    if (size > 0 && pread(file.number(), &last, 1, size - 1) < 0) cannot_write(path);
    try {
        put_all(file, fmt::format("{}{}", size <= 0 ? header : last != '\n' ? "\n" : "", rows), path);
        if (fsync(file.number()) != 0 && errno != EINVAL) cannot_write(path);
    } catch (const Error&) {
        std::ignore = ftruncate(file.number(), size);
        throw;
    }
}

bool write_new_text(const std::string& path, std::string_view text) {
    const Temporary temporary(path);
    put_text(temporary.path(), text, path);
    if (temporary.link_as_target()) return true;
    if (errno == EEXIST) return false;
    // Some file systems have no hard links. There the name is claimed first, and is empty for a moment.
    if (FileDescriptor(path, O_WRONLY | O_CREAT | O_EXCL).number() < 0 && errno == EEXIST) return false;
    temporary.replace_target();
    return true;
}

bool is_unfinished_file(const std::string& name) {
    return name.starts_with('.') && name.ends_with(kUnfinished);
}

void remove_unfinished_files(const std::string& folder) {
    std::error_code ignored;
    std::vector<fs::path> found;
    for (const fs::directory_entry& entry :
         fs::recursive_directory_iterator(folder, fs::directory_options::skip_permission_denied, ignored)) {
        if (is_unfinished_file(entry.path().filename())) found.push_back(entry.path());
    }
    for (const fs::path& path : found) fs::remove(path, ignored);
}

void make_folders(const std::string& path) {
    std::error_code error;
    fs::create_directories(path, error);
    if (error && !is_folder(path)) could_not_run("cannot make the folder {}: {}", printable(path), error.message());
}

bool is_folder(const std::string& path) {
    std::error_code ignored;
    return fs::is_directory(path, ignored);
}

bool exists(const std::string& path) {
    std::error_code ignored;
    return fs::exists(path, ignored);
}

std::string absolute_path(const std::string& path) {
    return fs::absolute(path).string();
}

}  // namespace rankcheck
