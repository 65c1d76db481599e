#include "io/npz.h"

#include <zip.h>

#include <filesystem>

#include "core/error.h"
#include "core/host_memory.h"
#include "io/npy.h"

namespace rankcheck {
namespace {

constexpr std::string_view kNpySuffix = ".npy";

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

Archive open_archive(const std::string& path) {
    Archive archive(zip_open(path.c_str(), ZIP_RDONLY, nullptr), zip_discard);
    if (!archive) bad_input("{} is a zip archive that is damaged or cut short", printable(path));
    return archive;
}

}  // namespace

Names npz_names(const std::string& path) {
    const Archive archive = open_archive(path);
    Names names;
    for (zip_int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
        const char* stored = zip_get_name(archive.get(), i, 0);
        const std::string_view name = stored != nullptr ? stored : "";
        if (name.ends_with(kNpySuffix)) names.emplace_back(name.substr(0, name.size() - kNpySuffix.size()));
    }
    if (names.empty()) {
        bad_input("{} is a zip archive without .npy files, such as a PyTorch pickle; use numpy.savez or safetensors",
                  printable(path));
    }
    return names;
}

std::unique_ptr<StoredTensor> open_npz(const std::string& path, const std::string& tensor, const TensorHints& hints) {
    constexpr uint64_t kMostCompression = 1100;  // deflate reaches 1032
    const Archive archive = open_archive(path);
    const std::string member = tensor + std::string(kNpySuffix);
    const std::string name = path + ":" + tensor;
    zip_stat_t status{};
    const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
        zip_stat(archive.get(), member.c_str(), 0, &status) == 0 ? zip_fopen_index(archive.get(), status.index, 0)
                                                                 : nullptr,
        zip_fclose);
    if (!file) bad_input("{} cannot be read: {}", printable(name), zip_strerror(archive.get()));
    if (status.size / kMostCompression > std::filesystem::file_size(path)) {
        bad_input("{} is damaged: it claims {} bytes", printable(name), status.size);
    }
    if (const auto size = static_cast<double>(status.size); size > host_memory_limit()) {
        bad_input("{} takes {}, which cannot fit in memory; save it with numpy.save", printable(name), byte_size(size));
    }
    // The checksum is tested on reading past the end.
    Bytes bytes(status.size + 1);
    const zip_int64_t count = zip_fread(file.get(), bytes.data(), bytes.size());
    if (count != std::ssize(bytes) - 1 || zip_fread(file.get(), &bytes.back(), 1) != 0) {
        bad_input("{} is damaged: its values do not match their size or their checksum", printable(name));
    }
    bytes.pop_back();
    return open_npy(std::make_unique<InputFile>(name, std::move(bytes)), hints);
}

}  // namespace rankcheck
