// The job's ranks, and the channel on which they agree. It never carries the data under test.
#pragma once

#include <mpi.h>

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/error.h"

namespace rankcheck {

// This process's rank as a launcher set it, or -1. Needs no MPI runtime.
int rank_from_launcher();

class Control {
  public:
    // Starts MPI, once in a process.
    Control();
    Control(const Control&) = delete;
    Control& operator=(const Control&) = delete;

    int rank() const { return rank_; }
    int size() const { return size_; }
    int local_rank() const { return local_rank_; }
    int local_size() const { return local_size_; }
    const std::string& host() const { return host_; }
    static std::string mpi_version();

    void set_timeout(double seconds) { timeout_ = seconds; }

    // Every rank runs `step`, which talks to no other. If it throws on any rank, all throw the same Error.
    // There is no deadline: a slow golden is not a hang.
    void together(const std::function<void()>& step);

    // The same for a step in which ranks wait for each other. A failure breaks those waits.
    void together_talking(const std::function<void()>& step);

    // Polls `done` within together_talking. Throws at the timeout, or when another rank has failed.
    void wait(std::string_view what, const std::function<bool()>& done) const;

    std::vector<std::string> gather(const std::string& own) const;  // empty but on rank 0
    std::vector<std::string> all_gather(const std::string& own) const;
    std::string broadcast(const std::string& from_rank_0) const;
    bool any(bool own) const;
    std::vector<double> largest(std::vector<double> own) const;
    std::vector<double> sums_on_node(std::vector<double> own) const;

    // The communicator of this rank's group, when the job is cut into consecutive groups of `ranks`. Collective.
    MPI_Comm group(int ranks);

    // Whether this rank prints an Error: rank 0, or a rank that could not reach the others.
    bool reports() const { return rank_ == 0 || alone_; }

    // Ends MPI. After a failure among waiting ranks that could hang, so this exits the process instead.
    void finish(ExitCode code);

  private:
    void agree(const std::function<void()>& step, bool talking);
    void raise_alarm() const;
    std::vector<std::string> collect(const std::string& own, bool everywhere) const;

    MPI_Comm channel_ = MPI_COMM_NULL;
    MPI_Comm node_ = MPI_COMM_NULL;
    std::map<int, MPI_Comm> groups_;
    int rank_ = 0;
    int size_ = 1;
    int local_rank_ = 0;
    int local_size_ = 1;
    std::string host_;
    double timeout_ = 600;
    bool broken_ = false;
    bool alone_ = false;
};

}  // namespace rankcheck
