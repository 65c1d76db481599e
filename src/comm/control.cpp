#include "comm/control.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <thread>

#include "core/text.h"

namespace rankcheck {
namespace {

constexpr int kAlarmTag = 1;
constexpr double kGraceSeconds = 10;  // for the other ranks to notice an alarm

class Stopwatch {
  public:
    double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

  private:
    std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

struct TimedOut : Error {
    using Error::Error;
};

struct PeerFailed : std::exception {};

// The most telling first: a rank that times out is often only waiting for one that failed.
enum Trouble : char { kBadInput, kCouldNotRun, kTimedOut, kNone };

struct Outcome {
    Trouble trouble = kNone;
    std::string message;
};

Outcome attempt(const std::function<void()>& step) {
    try {
        step();
        return {};
    } catch (const PeerFailed&) {
        return {};
    } catch (const TimedOut& error) {
        return {kTimedOut, error.what()};
    } catch (const Error& error) {
        return {error.code() == ExitCode::BadInput ? kBadInput : kCouldNotRun, error.what()};
    } catch (const std::bad_alloc&) {
        return {kCouldNotRun, "out of host memory"};
    } catch (const std::exception& error) {
        return {kCouldNotRun, error.what()};
    }
}

// "ranks 0-3 on node1; rank 7 on node2"
std::string who(const std::vector<int>& ranks, const Names& hosts) {
    std::map<std::string, std::vector<int>> by_host;
    for (const int rank : ranks) by_host[hosts[rank]].push_back(rank);
    Names parts;
    for (const auto& [host, local] : by_host) {
        parts.push_back(fmt::format("{} on {}", ranks_text(local), host));
    }
    return join(parts, "; ");
}

// Each report is a Trouble and then its message.
Error shared_error(const Names& reports, const Names& hosts) {
    const std::string& first =
        *std::min_element(reports.begin(), reports.end(), [](auto& a, auto& b) { return a[0] < b[0]; });
    std::vector<int> same;
    std::vector<int> others;
    for (int rank = 0; rank < std::ssize(reports); ++rank) {
        if (reports[rank][0] == first[0]) (reports[rank] == first ? same : others).push_back(rank);
    }
    std::string message = first.substr(1);
    if (first[0] == kBadInput) {
        const bool everywhere = same.size() + others.size() == reports.size();
        return {ExitCode::BadInput, everywhere ? message : fmt::format("{} (seen by {})", message, who(same, hosts))};
    }
    message = who(same, hosts) + ": " + message;
    return {ExitCode::CouldNotRun,
            others.empty() ? message : fmt::format("{} (also failed: {})", message, who(others, hosts))};
}

}  // namespace

int rank_from_launcher() {
    for (const char* variable : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"}) {
        if (const char* text = std::getenv(variable)) return static_cast<int>(std::strtol(text, nullptr, 10));
    }
    return -1;
}

Control::Control() {
    // Alone, Open MPI would start a daemon, and fail where ssh is not installed.
    if (rank_from_launcher() < 0) setenv("OMPI_MCA_ess_singleton_isolated", "1", 0);
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_dup(MPI_COMM_WORLD, &channel_);
    MPI_Comm_rank(channel_, &rank_);
    MPI_Comm_size(channel_, &size_);
    MPI_Comm_split_type(channel_, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &node_);
    MPI_Comm_rank(node_, &local_rank_);
    MPI_Comm_size(node_, &local_size_);
    std::array<char, 256> name{};
    gethostname(name.data(), name.size() - 1);
    host_ = name.data();
}

std::string Control::mpi_version() {
    std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
    int length = 0;
    MPI_Get_library_version(text.data(), &length);
    const std::string version = text.data();
    return version.substr(0, version.find_first_of(",\n"));
}

void Control::together(const std::function<void()>& step) {
    agree(step, false);
}

void Control::together_talking(const std::function<void()>& step) {
    agree(step, true);
}

void Control::agree(const std::function<void()>& step, bool talking) {
    const Outcome own = attempt(step);
    const bool failed = own.trouble != kNone;
    if (failed && talking) raise_alarm();

    // Static, because a request that never ends still refers to it.
    static int any_failed = 0;
    any_failed = failed ? 1 : 0;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, &any_failed, 1, MPI_INT, MPI_MAX, channel_, &request);
    const double patience = !talking ? HUGE_VAL : failed ? kGraceSeconds : timeout_ + 2 * kGraceSeconds;
    const Stopwatch waited;
    for (int agreed = 0; MPI_Test(&request, &agreed, MPI_STATUS_IGNORE), agreed == 0;) {
        if (waited.seconds() > patience) {
            broken_ = alone_ = true;
            could_not_run("rank {} on {}: {}", rank_, host_,
                          failed ? own.message : "another rank has stopped answering");
        }
        // Ranks that still work need the cores.
        if (waited.seconds() > 0.002) std::this_thread::sleep_for(std::chrono::microseconds(100));
        std::this_thread::yield();
    }
    if (any_failed == 0) return;
    broken_ = talking;
    const Names reports = all_gather(static_cast<char>(own.trouble) + own.message);
    throw shared_error(reports, all_gather(host_));
}

void Control::raise_alarm() const {
    for (int peer = 0; peer < size_; ++peer) {
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Isend(nullptr, 0, MPI_BYTE, peer, kAlarmTag, channel_, &request);
        MPI_Request_free(&request);
    }
}

void Control::wait(std::string_view what, const std::function<bool()>& done) const {
    const Stopwatch waited;
    while (!done()) {
        int alarmed = 0;
        MPI_Iprobe(MPI_ANY_SOURCE, kAlarmTag, channel_, &alarmed, MPI_STATUS_IGNORE);
        if (alarmed != 0) throw PeerFailed();
        if (waited.seconds() > timeout_) {
            throw TimedOut(ExitCode::CouldNotRun, fmt::format("{} did not finish in {} s (--timeout)", what, timeout_));
        }
        std::this_thread::yield();
    }
}

std::vector<std::string> Control::collect(const std::string& own, bool everywhere) const {
    const int length = static_cast<int>(own.size());
    std::vector<int> lengths(size_);
    MPI_Allgather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, channel_);
    std::vector<int> starts(size_ + 1);
    std::partial_sum(lengths.begin(), lengths.end(), starts.begin() + 1);
    const bool receives = everywhere || rank_ == 0;
    std::string all(receives ? starts.back() : 0, '\0');
    if (everywhere) {
        MPI_Allgatherv(own.data(), length, MPI_BYTE, all.data(), lengths.data(), starts.data(), MPI_BYTE, channel_);
    } else {
        MPI_Gatherv(own.data(), length, MPI_BYTE, all.data(), lengths.data(), starts.data(), MPI_BYTE, 0, channel_);
    }
    std::vector<std::string> parts;
    for (int rank = 0; receives && rank < size_; ++rank) parts.push_back(all.substr(starts[rank], lengths[rank]));
    return parts;
}

std::vector<std::string> Control::gather(const std::string& own) const {
    return collect(own, false);
}

std::vector<std::string> Control::all_gather(const std::string& own) const {
    return collect(own, true);
}

std::string Control::broadcast(const std::string& from_rank_0) const {
    return all_gather(rank_ == 0 ? from_rank_0 : "").front();
}

bool Control::any(bool own) const {
    return largest({own ? 1.0 : 0.0})[0] > 0;
}

std::vector<double> Control::largest(std::vector<double> own) const {
    MPI_Allreduce(MPI_IN_PLACE, own.data(), static_cast<int>(own.size()), MPI_DOUBLE, MPI_MAX, channel_);
    return own;
}

std::vector<double> Control::sums_on_node(std::vector<double> own) const {
    MPI_Allreduce(MPI_IN_PLACE, own.data(), static_cast<int>(own.size()), MPI_DOUBLE, MPI_SUM, node_);
    return own;
}

MPI_Comm Control::group(int ranks) {
    const auto [entry, is_new] = groups_.try_emplace(ranks, MPI_COMM_NULL);
    if (is_new) MPI_Comm_split(channel_, rank_ / ranks, rank_, &entry->second);
    return entry->second;
}

void Control::finish(ExitCode code) {
    std::fflush(nullptr);
    if (broken_) {
        // A launcher kills all ranks when one exits, so the one with the message goes first.
        if (!reports()) std::this_thread::sleep_for(std::chrono::duration<double>(kGraceSeconds));
        std::_Exit(static_cast<int>(code));
    }
    MPI_Barrier(channel_);
    MPI_Finalize();
}

}  // namespace rankcheck
