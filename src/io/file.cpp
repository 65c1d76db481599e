#include "io/file.h"

#include <fcntl.h>
#include <iconv.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <tuple>

#include "core/error.h"
#include "core/text.h"
#include "io/file_descriptor.h"

namespace rankcheck {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLargestText = size_t{256} << 20;

std::string from_utf16(std::string text, const std::string& path) {
    std::string result(2 * text.size(), '\0');
    char* in = text.data();
    char* out = result.data();
    size_t in_left = text.size();
    size_t out_left = result.size();
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    const bool opened = reinterpret_cast<intptr_t>(converter) != -1;
    const bool converted = opened && iconv(converter, &in, &in_left, &out, &out_left) != static_cast<size_t>(-1);
    if (opened) iconv_close(converter);
    if (!converted) bad_input("{} begins as UTF-16 but cannot be read as that; save it as UTF-8", printable(path));
    result.resize(result.size() - out_left);
    return result;
}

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

// A hidden file that is gone afterwards unless it was renamed.
class Temporary {
  public:
    explicit Temporary(const std::string& target)
        : path_((fs::path(target).parent_path() /
                 fmt::format(".{}.{}.part", fs::path(target).filename().string(), getpid()))
                    .string()) {}
    ~Temporary() { unlink(path_.c_str()); }
    Temporary(const Temporary&) = delete;
    Temporary& operator=(const Temporary&) = delete;

    const std::string& path() const { return path_; }

    void sync(const std::string& reported_as) const {
        const FileDescriptor file(path_, O_WRONLY);
        if (file.number() < 0 || (fsync(file.number()) != 0 && errno != EINVAL)) cannot_write(reported_as);
    }

  private:
    std::string path_;
};

}  // namespace

std::string read_text(const std::string& path) {
    const FileDescriptor file(path, O_RDONLY);
    if (file.number() < 0) cannot_read(path);
    std::string text;
    std::array<char, 1 << 14> block{};
    for (ssize_t count = 0; (count = read(file.number(), block.data(), block.size())) != 0;) {
        if (count < 0 && errno != EINTR) cannot_read(path);
        text.append(block.data(), std::max<ssize_t>(count, 0));
        if (text.size() > kLargestText) {
            bad_input("{} is larger than {}, too large for a text file", printable(path), byte_size(kLargestText));
        }
    }
    if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) return from_utf16(std::move(text), path);
    return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
}

void write_whole(const std::string& path, const std::function<void(const std::string&)>& write) {
    const Temporary temporary(path);
    write(temporary.path());
    temporary.sync(path);
    if (rename(temporary.path().c_str(), path.c_str()) != 0) cannot_write(path);
}

void write_text(const std::string& path, std::string_view text) {
    write_whole(path, [&](const std::string& temporary) { put_text(temporary, text, path); });
}

void append_rows(const std::string& path, std::string_view header, std::string_view rows) {
    const FileDescriptor file(path, O_RDWR | O_CREAT | O_APPEND);
    if (file.number() < 0) cannot_write(path);
    flock(file.number(), LOCK_EX);  // where the file system has no locks, the single write must do
    const off_t size = lseek(file.number(), 0, SEEK_END);
    char last = '\n';
    if (size > 0 && pread(file.number(), &last, 1, size - 1) < 0) cannot_write(path);
    try {
        put_all(file, fmt::format("{}{}", size <= 0 ? header : last != '\n' ? "\n" : "", rows), path);
    } catch (const Error&) {
        std::ignore = ftruncate(file.number(), size);
        throw;
    }
}

bool write_new_text(const std::string& path, std::string_view text) {
    const Temporary temporary(path);
    put_text(temporary.path(), text, path);
    temporary.sync(path);
    if (link(temporary.path().c_str(), path.c_str()) == 0) return true;
    if (errno == EEXIST) return false;
    // Some file systems have no hard links. There the name is claimed first, and is empty for a moment.
    if (FileDescriptor(path, O_WRONLY | O_CREAT | O_EXCL).number() < 0 && errno == EEXIST) return false;
    if (rename(temporary.path().c_str(), path.c_str()) != 0) cannot_write(path);
    return true;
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

std::string beside(const std::string& file, const std::string& path) {
    return (fs::path(file).parent_path() / path).string();
}

}  // namespace rankcheck
