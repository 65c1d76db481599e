#include <array>
#include <map>

#include "comm/collectives.h"
#include "comm/control.h"
#include "comm/nccl_check.h"
#include "core/tensor.h"
#include "kernels/cuda/check.h"

namespace rankcheck {
namespace {

class NcclCollectives final : public Collectives {
  public:
    NcclCollectives(const Control& control, const Transport& transport, Device& device)
        : control_(control),
          device_(device),
          comm_(static_cast<ncclComm_t>(transport.nccl_comm())),
          stream_(static_cast<cudaStream_t>(device.stream())),
          rank_(transport.rank()),
          size_(transport.size()) {}

    // NCCL does not let a send and a receive use the same buffer.
    bool needs_scratch(Collective kind, Reduction /*op*/) const override {
        return kind == Collective::AllToAll || kind == Collective::SendRecv;
    }
    bool queues() const override { return true; }

    void start(const CollectiveCall& call, int times) override {
        const progress::Doing calling(progress::Activity::Exchanging, "an NCCL collective");
        CollectiveCall issued = call;
        if (call.in_place && needs_scratch(call.kind, call.op)) {
            const int64_t bytes = call.block_bytes() * (call.kind == Collective::AllToAll ? size_ : 1);
            if (bytes > 0) {
                kernels::cuda::check(cudaMemcpyAsync(call.scratch, call.send, bytes, cudaMemcpyDeviceToDevice, stream_),
                                     "cudaMemcpyAsync");
            }
            issued.send = call.scratch;
        }
        const ncclRedOp_t op = operator_of(call);
        ncclResult_t status = times > 1 ? ncclGroupStart() : ncclSuccess;
        for (int i = 0; i < times && status == ncclSuccess; ++i) status = issue(issued, op);
        const ncclResult_t ended = times > 1 ? ncclGroupEnd() : ncclSuccess;
        check_nccl(status != ncclSuccess ? status : ended, "an NCCL collective");
    }

    void wait() override {
        control_.wait(progress::Activity::Exchanging, "an NCCL collective", [this] {
            check_nccl_async(comm_);
            return device_.idle();
        });
    }

  private:
    // The operators that are created for MulSum are freed with the communicator.
    ncclRedOp_t operator_of(const CollectiveCall& call) {
        constexpr std::array kBuiltIn = {ncclSum, ncclProd, ncclMax, ncclMin, ncclAvg};
        if (call.op != Reduction::MulSum) return kBuiltIn[static_cast<size_t>(call.op)];
        const auto [entry, is_new] = premultiplied_.try_emplace(call.dtype, ncclSum);
        if (is_new) {
            uint64_t factor = encode(call.dtype, mulsum_factor(rank_));
            check_nccl(ncclRedOpCreatePreMulSum(&entry->second, &factor, nccl_type(call.dtype), ncclScalarHostImmediate,
                                                comm_),
                       "ncclRedOpCreatePreMulSum");
        }
        return entry->second;
    }

    ncclResult_t issue(const CollectiveCall& call, ncclRedOp_t op) const {
        const int64_t bytes = call.block_bytes();
        switch (call.kind) {
            case Collective::AllReduce:
                return ncclAllReduce(call.send, call.receive, call.count, nccl_type(call.dtype), op, comm_, stream_);
            case Collective::ReduceScatter:
                return ncclReduceScatter(call.send, call.receive, call.count, nccl_type(call.dtype), op, comm_,
                                         stream_);
            case Collective::Reduce:
                return ncclReduce(call.send, call.receive, call.count, nccl_type(call.dtype), op, call.root, comm_,
                                  stream_);
            case Collective::AllGather: return ncclAllGather(call.send, call.receive, bytes, ncclUint8, comm_, stream_);
            case Collective::Broadcast:
                return ncclBroadcast(call.send, call.receive, bytes, ncclUint8, call.root, comm_, stream_);
            default: return nccl_exchange(messages_of(call), comm_, stream_);
        }
    }

    // The collectives that NCCL has only from 2.28 on, as sends and receives.
    Messages messages_of(const CollectiveCall& call) const {
        const int64_t bytes = call.block_bytes();
        if (call.kind == Collective::SendRecv) {
            return {{{(rank_ + 1) % size_, call.send, bytes}}, {{(rank_ + size_ - 1) % size_, call.receive, bytes}}};
        }
        const bool gathers = call.kind == Collective::Gather;
        const bool scatters = call.kind == Collective::Scatter;
        const auto goes = [&](int from, int to) {
            if (!gathers && !scatters) return true;
            return (gathers ? to : from) == call.root && !(call.in_place && from == to);
        };
        Messages messages;
        for (int peer = 0; peer < size_; ++peer) {
            if (goes(rank_, peer)) messages.sends.push_back({peer, call.send + (gathers ? 0 : peer * bytes), bytes});
            if (goes(peer, rank_)) {
                messages.receives.push_back({peer, call.receive + (scatters ? 0 : peer * bytes), bytes});
            }
        }
        return messages;
    }

    const Control& control_;
    Device& device_;
    ncclComm_t comm_;
    cudaStream_t stream_;
    int rank_;
    int size_;
    std::map<DType, ncclRedOp_t> premultiplied_;
};

}  // namespace

bool nccl_has_fp8() {
    int loaded = 0;
    ncclGetVersion(&loaded);
    return std::min(loaded, NCCL_VERSION_CODE) >= NCCL_VERSION(2, 24, 3);
}

std::unique_ptr<Collectives> open_nccl_collectives(const Control& control, const Transport& transport, Device& device) {
    return std::make_unique<NcclCollectives>(control, transport, device);
}

}  // namespace rankcheck
