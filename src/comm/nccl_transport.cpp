#include <algorithm>
#include <exception>

#include "comm/control.h"
#include "comm/nccl_check.h"
#include "comm/transports.h"
#include "kernels/cuda/check.h"

namespace rankcheck {
namespace {

using kernels::cuda::check;
using progress::Activity;

class NcclTransport final : public Transport {
  public:
    NcclTransport(int rank, int size, const Control& control, MPI_Comm group, Device& device)
        : Transport(rank, size),
          control_(control),
          device_(device),
          stream_(static_cast<cudaStream_t>(device.stream())) {
        // Static, because a broadcast that never ends still refers to it.
        static ncclUniqueId id;
        if (rank == 0) check_nccl(ncclGetUniqueId(&id), "ncclGetUniqueId");
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Ibcast(&id, sizeof id, MPI_BYTE, 0, group, &request);
        control.wait(Activity::Exchanging, "sharing the NCCL id", [&] {
            int done = 0;
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
            return done != 0;
        });
        const progress::Doing connecting(Activity::Exchanging, "ncclCommInitRank");
        check_nccl(ncclCommInitRank(&comm_, size, id, rank), "ncclCommInitRank");
        check(cudaStreamCreateWithFlags(&side_stream_, cudaStreamNonBlocking), "cudaStreamCreate");
        check(cudaEventCreate(&handover_), "cudaEventCreate");
    }

    // The communicator is left alone after a failure: a collective may be stuck in it, and the process is about to end.
    ~NcclTransport() override {
        const progress::Doing ending(Activity::Exchanging, "ncclCommDestroy");
        if (std::uncaught_exceptions() > 0) return;
        ncclCommDestroy(comm_);
        cudaEventDestroy(handover_);
        cudaStreamDestroy(side_stream_);
    }

    void exchange(const Messages& messages) override {
        transfer(kExchange, [&] { return nccl_exchange(messages, comm_, stream_); });
    }

    // The messages go on a stream of their own. Only the time that the work then waits for them counts as transfer.
    void exchange_during(const Messages& messages, const std::function<void()>& work) override {
        make_wait(side_stream_, stream_);
        {
            const progress::Doing calling(Activity::Exchanging, kExchange);
            check_nccl(nccl_exchange(messages, comm_, side_stream_), kExchange);
        }
        work();
        transfer(kExchange, [&] {
            make_wait(stream_, side_stream_);
            return ncclSuccess;
        });
    }

    void all_gather(const std::byte* own, std::byte* all, int64_t bytes) override {
        transfer("ncclAllGather", [&] { return ncclAllGather(own, all, bytes, ncclUint8, comm_, stream_); });
    }

    void sum(const LibrarySum& call) override {
        const ncclDataType_t type = nccl_type(call.dtype);
        const ncclRedOp_t op = call.mean ? ncclAvg : ncclSum;
        const auto is_even = [&](const Range& share) { return share.size() * size() == call.count; };
        if (call.shares.empty()) {
            transfer("ncclAllReduce",
                     [&] { return ncclAllReduce(call.terms, call.sums, call.count, type, op, comm_, stream_); });
        } else if (std::ranges::all_of(call.shares, is_even)) {
            transfer("ncclReduceScatter", [&] {
                return ncclReduceScatter(call.terms, call.sums, call.count / size(), type, op, comm_, stream_);
            });
        } else {
            for (int root = 0; root < size(); ++root) {
                const Range share = call.shares[root];
                if (share.size() == 0) continue;
                transfer("ncclReduce", [&] {
                    return ncclReduce(call.terms + share.begin * size_of(call.dtype), call.sums, share.size(), type, op,
                                      root, comm_, stream_);
                });
            }
        }
    }

    // Each group of sends is a kernel of its own, and a GPU's links move less than this in the time that it takes to
    // start.
    int64_t chunk_bytes() const override { return int64_t{16} << 20; }

    // Polls both the stream and NCCL's error state, since after an asynchronous error the stream may never finish. The
    // marks in the stream show whether the GPU waits for its peers or has not reached the transfer yet.
    void wait() override {
        size_t reached = 0;
        control_.wait(Activity::Working, kOwnWork, [&] {
            check_nccl_async(comm_);
            const bool idle = device_.idle();
            for (; reached < edges_.size() && device_.reached(edges_[reached].mark); ++reached) {
                progress::turn_to(reached % 2 == 0 ? Activity::Exchanging : Activity::Working, edges_[reached].then);
            }
            return idle;
        });
        for (size_t i = 0; i < edges_.size(); i += 2) {
            transfer_us_ += device_.between_us(edges_[i].mark, edges_[i + 1].mark);
        }
        edges_.clear();
    }

    double transfer_us() const override { return transfer_us_; }
    void* nccl_comm() const override { return comm_; }

  private:
    static constexpr const char* kOwnWork = "work queued on the GPU";
    static constexpr const char* kExchange = "a group of ncclSend and ncclRecv";

    // Where a transfer begins or ends in the stream, and what the GPU does from there on.
    struct Edge {
        int mark;
        const char* then;
    };

    // For all that is queued on `earlier` so far.
    void make_wait(cudaStream_t later, cudaStream_t earlier) const {
        check(cudaEventRecord(handover_, earlier), "cudaEventRecord");
        check(cudaStreamWaitEvent(later, handover_, 0), "cudaStreamWaitEvent");
    }

    // The first call to a peer blocks until the two have connected.
    template <class Call>
    void transfer(const char* what, const Call& call) {
        const progress::Doing calling(Activity::Exchanging, what);
        edges_.push_back({device_.mark(), what});
        const ncclResult_t status = call();
        edges_.push_back({device_.mark(), kOwnWork});
        check_nccl(status, what);
    }

    const Control& control_;
    Device& device_;
    cudaStream_t stream_;
    cudaStream_t side_stream_ = nullptr;
    cudaEvent_t handover_ = nullptr;
    ncclComm_t comm_ = nullptr;
    std::vector<Edge> edges_;  // since the last wait
    double transfer_us_ = 0;
};

}  // namespace

std::unique_ptr<Transport> open_nccl_transport(const Control& control, MPI_Comm group, Device& device) {
    int rank = 0;
    int size = 0;
    MPI_Comm_rank(group, &rank);
    MPI_Comm_size(group, &size);
    return std::make_unique<NcclTransport>(rank, size, control, group, device);
}

std::string nccl_version() {
    int version = 0;
    if (ncclGetVersion(&version) != ncclSuccess) return "";
    return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

}  // namespace rankcheck
