// What the launcher says of this process, and the refusal of one that belongs to another MPI. Its ranks would each
// take themselves for a whole job of one, and pass.
#pragma once

#include <optional>
#include <string>

#include "core/error.h"

namespace rankcheck {

struct Launch {
    std::string launcher;  // for a message
    int rank = 0;
    int size = 0;  // 0 if it does not say
    bool by_slurm = false;

    bool has_peers() const { return size > 1 || rank > 0; }
};

// From the environment. Empty for a lone process, in a batch script or an interactive allocation too.
std::optional<Launch> find_launch();

// "Open MPI 4.1.4", from mpi.h.
std::string built_mpi();

// The launcher that went with it in the build, such as "mpirun.mpich".
std::string built_launcher();

// Just before MPI starts, while there is one thread. It refuses what would make MPI_Init abort.
void prepare_for_mpi();

// Before a rank exits without MPI_Finalize. Hydra would kill the others and take the job's status from that signal,
// so under Hydra this ends the job with `code`. Elsewhere it returns.
void abort_under_hydra(ExitCode code);

// One rank prints why, and all exit as for bad usage.
[[noreturn]] void refuse_launch(const Launch& launch);

}  // namespace rankcheck
