#include "job/node.h"

#include <filesystem>
#include <fstream>

#include "core/host_memory.h"

namespace rankcheck {
namespace {

namespace fs = std::filesystem;

std::string first_word(const fs::path& file) {
    std::string word;
    std::ifstream(file) >> word;
    return word;
}

}  // namespace

std::string sign_of_nvidia_gpu() {
    std::error_code ignored;
    for (const char* path : {"/dev/nvidiactl", "/proc/driver/nvidia/version"}) {
        if (fs::exists(system_path(path), ignored)) return path;
    }
    for (const fs::directory_entry& entry : fs::directory_iterator(system_path("/dev"), ignored)) {
        const std::string name = entry.path().filename();
        if (name.starts_with("nvidia") && name.find_first_of("0123456789") == 6) return "/dev/" + name;
    }
    for (const fs::directory_entry& entry : fs::directory_iterator(system_path("/sys/bus/pci/devices"), ignored)) {
        // NVIDIA's vendor number, and the class of display and 3D controllers.
        if (first_word(entry.path() / "vendor") == "0x10de" && first_word(entry.path() / "class").starts_with("0x03")) {
            return "PCI device " + entry.path().filename().string();
        }
    }
    return "";
}

}  // namespace rankcheck
