#include "io/tensor_file.h"

#include <boost/algorithm/string/case_conv.hpp>
#include <filesystem>

#include "core/error.h"
#include "io/array_file.h"
#include "io/file.h"
#include "io/hdf5_tensor.h"
#include "io/npy.h"
#include "io/npz.h"
#include "io/safetensors.h"

namespace rankcheck {
namespace {

enum class Format { Npy, Npz, Safetensors, Hdf5, Raw, Unknown };

Format format_by_extension(const std::string& path) {
    const std::string extension = boost::to_lower_copy(std::filesystem::path(path).extension().string());
    if (extension == ".npy") return Format::Npy;
    if (extension == ".npz") return Format::Npz;
    if (extension == ".safetensors") return Format::Safetensors;
    if (contains({".h5", ".hdf5", ".hdf"}, extension)) return Format::Hdf5;
    return contains({".bin", ".raw", ".dat"}, extension) ? Format::Raw : Format::Unknown;
}

// PyTorch gives its pickles the extension .bin too.
void refuse_pickle(const InputFile& file, const std::string& start) {
    const bool protocol = start.size() > 2 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5;
    if (protocol &&
        (file.text(file.size() - 1, 1) == "." || start.find("\x8a\x0a\x6c\xfc\x9c\x46") != std::string::npos)) {
        bad_input("{} is a pickle, which is never read; save one array with numpy.save, or use safetensors",
                  printable(file.path()));
    }
}

std::optional<Format> format_by_content(const InputFile& file) {
    const std::string start = file.text(0, 32);
    if (start.starts_with(kNpyMagic)) return Format::Npy;
    if (start.starts_with(kHdf5Magic)) return Format::Hdf5;
    if (start.find("{\"") == 8 && load(DType::Uint64, start.data(), 0) < static_cast<double>(file.size())) {
        return Format::Safetensors;
    }
    return std::nullopt;
}

Format format_of(const InputFile& file, const TensorHints& hints) {
    if (const std::optional<Format> format = format_by_content(file)) return *format;
    const Format named = format_by_extension(file.path());
    const bool raw = named == Format::Raw || (named == Format::Unknown && hints.dtype);
    // Raw values may happen to begin like a pickle or an archive, so a file of exactly the declared size is taken as
    // raw.
    const bool exact = hints.dtype && hints.shape && elements(*hints.shape) * size_of(*hints.dtype) == file.size();
    if (raw && exact) return Format::Raw;
    if (file.text(0, 32).starts_with(kZipMagic)) return Format::Npz;
    refuse_pickle(file, file.text(0, 32));
    return raw ? Format::Raw : named;
}

std::string chosen_tensor(const TensorName& name, const Names& held) {
    const std::string file = printable(name.file);
    if (held.empty()) bad_input("{} holds no tensor", file);
    if (name.tensor.empty() && held.size() > 1) {
        bad_input("{} holds {} tensors; name one, as in {}:{}; {}", file, held.size(), file, printable(held.front()),
                  suggest("", held));
    }
    if (!name.tensor.empty() && !contains(held, name.tensor)) {
        bad_input("{} has no tensor '{}'; {}", file, printable(name.tensor), suggest(name.tensor, held));
    }
    return name.tensor.empty() ? held.front() : name.tensor;
}

std::unique_ptr<StoredTensor> open_in_format(const TensorName& name, const TensorHints& hints) {
    auto file = std::make_unique<InputFile>(name.file, hints.access);
    const Format format = format_of(*file, hints);
    if (format == Format::Hdf5) {
        auto tensor = name.tensor.empty() ? nullptr : open_hdf5_tensor(name.file, name.tensor, hints);
        if (!tensor) tensor = open_hdf5_tensor(name.file, chosen_tensor(name, hdf5_dataset_names(name.file)), hints);
        if (!tensor) bad_input("{} changed while it was being read", printable(name.file));
        return tensor;
    }
    if (format == Format::Npz) return open_npz(name.file, chosen_tensor(name, npz_names(name.file)), hints);
    if (format == Format::Safetensors) {
        const std::string tensor = chosen_tensor(name, safetensors_names(*file));
        return open_safetensors(std::move(file), tensor, hints);
    }
    if (format == Format::Unknown) {
        bad_input("{} is not a .npy, .npz, safetensors or HDF5 file; if it holds raw values, {}", printable(name.file),
                  hints.how_to_declare);
    }
    if (!name.tensor.empty()) {
        bad_input("{} holds one tensor without a name; leave out ':{}'", printable(name.file), printable(name.tensor));
    }
    return format == Format::Npy ? open_npy(std::move(file), hints) : open_raw(std::move(file), hints);
}

}  // namespace

TensorName split_tensor_name(const std::string& name) {
    for (size_t colon = name.find(':'); colon != std::string::npos && !exists(name);
         colon = name.find(':', colon + 1)) {
        const std::string file = name.substr(0, colon);
        if (is_folder(name.substr(0, name.find('/', colon)))) continue;  // the colon is in a folder's name
        if (exists(file) ? !is_folder(file) : format_by_extension(file) != Format::Unknown) {
            return {file, name.substr(colon + 1)};
        }
    }
    return {name, ""};
}

bool holds_named_tensors(const std::string& path) {
    if (!exists(path) || is_folder(path)) return false;
    const Format otherwise = format_by_extension(path) == Format::Npz ? Format::Npz : Format::Npy;
    return format_by_content(InputFile(path, Access::Sequential)).value_or(otherwise) != Format::Npy;
}

Names tensor_names(const std::string& path) {
    const InputFile file(path, Access::Sequential);
    const Format format = format_of(file, {});
    if (format == Format::Npy || format == Format::Raw) {
        bad_input("{} holds one tensor without a name; leave out what follows the colon", printable(path));
    }
    if (format == Format::Npz) return npz_names(path);
    return format == Format::Hdf5 ? hdf5_dataset_names(path) : safetensors_names(file);
}

std::unique_ptr<StoredTensor> open_tensor(const std::string& name, const TensorHints& hints) {
    std::unique_ptr<StoredTensor> tensor = open_in_format(split_tensor_name(name), hints);
    if (hints.shape) {
        if (const std::string why = tensor->misfit(*hints.shape, "the shape given is"); !why.empty()) {
            bad_input("{}", why);
        }
    }
    return tensor;
}

}  // namespace rankcheck
