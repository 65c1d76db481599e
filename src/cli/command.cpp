#include "cli/command.h"

#include "core/rank_pattern.h"

namespace rankcheck::cli {

Flags selection_flags() {
    return {{"op", "OP", "alone, one small case of this operator; else only its cases"},
            {"set", "KEY=VALUE", "override a key in every selected case that takes it", true},
            {"only", "GLOB", "only the cases whose names match", true}};
}

Selection read_selection(const Options& options) {
    return {options.positional(), options.text("op"), options.all("set"), options.all("only")};
}

Flags machine_flags() {
    return {{"backend", "auto|cuda|cpu", "auto takes the CPU only where no rank has an NVIDIA device or driver"},
            {"transport", "auto|nccl|mpi", "auto takes NCCL unless ranks share a GPU"},
            {"timeout", "SECONDS", "for each wait on the GPU or on another rank's data (default 600)"}};
}

MachineRequest read_machine(const Options& options, Control& control) {
    const Names backends = {"auto", "cuda", "cpu"};
    const Names transports = {"auto", "nccl", "mpi"};
    MachineRequest request{backends[options.choice("backend", backends)],
                           transports[options.choice("transport", transports)]};
    if (request.backend == "cpu" && request.transport == "nccl") {
        bad_input("--transport nccl needs GPUs, so it cannot go with --backend cpu; use --transport mpi");
    }
    control.set_timeout(options.positive("timeout", 600));
    return request;
}

Flags gate_flags() {
    return {
        {"gate", "bound|table|both", "what decides: the derived limits (default), the MAE and cosine table, or both"},
        {"thresholds", "FILE", "limits for the table, as `rankcheck thresholds` writes them"}};
}

Gate read_gate(const Options& options) {
    return static_cast<Gate>(options.choice("gate", gate_names()));
}

Flags seed_flag() {
    return {{"seed", "N", "of the generated inputs (default 1)"}};
}

uint64_t read_seed(const Options& options) {
    return options.integer("seed", 1, 0, INT64_MAX);
}

std::optional<int> read_ranks(const Options& options) {
    if (!options.has("ranks")) return std::nullopt;
    return static_cast<int>(options.integer("ranks", 1, 1, kMostRanks));
}

}  // namespace rankcheck::cli
