// Uses no call newer than NCCL 2.18, so that a node's own library will do.
#include <nccl.h>

#include <exception>

#include "comm/control.h"
#include "comm/transports.h"

namespace rankcheck {
namespace {

void check_nccl(ncclResult_t status, const char* what) {
    if (status == ncclSuccess) return;
    const char* detail = ncclGetLastError(nullptr);
    could_not_run("{} failed: {}{}{}", what, ncclGetErrorString(status), *detail != '\0' ? ": " : "", detail);
}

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
        control.wait("sharing the NCCL id", [&] {
            int done = 0;
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
            return done != 0;
        });
        check_nccl(ncclCommInitRank(&comm_, size, id, rank), "ncclCommInitRank");
    }

    // After a failure a collective may be stuck, and the process is about to end.
    ~NcclTransport() override {
        if (std::uncaught_exceptions() == 0) ncclCommDestroy(comm_);
    }

    void exchange(const Messages& messages) override {
        check_nccl(ncclGroupStart(), "ncclGroupStart");
        ncclResult_t status = ncclSuccess;
        for (const Send& send : messages.sends) {
            if (status == ncclSuccess && send.bytes > 0) {
                status = ncclSend(send.data, send.bytes, ncclUint8, send.peer, comm_, stream_);
            }
        }
        for (const Receive& receive : messages.receives) {
            if (status == ncclSuccess && receive.bytes > 0) {
                status = ncclRecv(receive.data, receive.bytes, ncclUint8, receive.peer, comm_, stream_);
            }
        }
        const ncclResult_t started = ncclGroupEnd();
        check_nccl(status != ncclSuccess ? status : started, "a group of ncclSend and ncclRecv");
    }

    void all_gather(const std::byte* own, std::byte* all, int64_t bytes) override {
        check_nccl(ncclAllGather(own, all, bytes, ncclUint8, comm_, stream_), "ncclAllGather");
    }

    void all_reduce(const std::byte* own, std::byte* sum, int64_t count) override {
        check_nccl(ncclAllReduce(own, sum, count, ncclFloat32, ncclSum, comm_, stream_), "ncclAllReduce");
    }

    // After an asynchronous error the stream may never drain, so this polls both.
    void wait() override {
        control_.wait("work queued on the GPU and NCCL", [this] {
            ncclResult_t status = ncclSuccess;
            check_nccl(ncclCommGetAsyncError(comm_, &status), "ncclCommGetAsyncError");
            check_nccl(status, "an NCCL operation");
            return device_.idle();
        });
    }

    void* nccl_comm() const override { return comm_; }

  private:
    const Control& control_;
    Device& device_;
    cudaStream_t stream_;
    ncclComm_t comm_ = nullptr;
};

}  // namespace

std::unique_ptr<Transport> open_nccl_transport(const Control& control, MPI_Comm group, Device& device) {
    int size = 0;
    MPI_Comm_size(group, &size);
    return std::make_unique<NcclTransport>(control.rank() % size, size, control, group, device);
}

std::string nccl_version() {
    int version = 0;
    if (ncclGetVersion(&version) != ncclSuccess) return "";
    return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

}  // namespace rankcheck
