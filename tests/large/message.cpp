// On two ranks: sends a message of more than 2^31 bytes through the MPI transport, and prints how much of it arrived.
#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "comm/control.h"
#include "comm/transports.h"

int main() {
    using namespace rankcheck;
    Control control(120, nullptr);
    const auto device = open_cpu_device();
    const auto transport = open_mpi_transport(control, control.group(2), *device);
    std::vector<uint64_t> words((size_t{1} << 28) + 513);
    auto* data = reinterpret_cast<std::byte*>(words.data());
    const int64_t bytes = std::ssize(words) * 8;
    if (control.rank() == 0) std::iota(words.begin(), words.end(), 1);
    control.together_talking([&] {
        transport->exchange(control.rank() == 0 ? Messages{.sends = {{1, data, bytes}}}
                                                : Messages{.receives = {{0, data, bytes}}});
    });
    if (control.rank() == 1) {
        int64_t right = 0;
        for (size_t i = 0; i < words.size(); ++i) right += words[i] == i + 1 ? 8 : 0;
        fmt::print("{} of {} bytes\n", right, bytes);
    }
    control.finish(ExitCode::Pass);
}
