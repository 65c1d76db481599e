#include <algorithm>
#include <array>
#include <chrono>
#include <deque>

#include "comm/control.h"
#include "comm/host_sum.h"
#include "comm/transports.h"
#include "core/tensor.h"

namespace rankcheck {
namespace {

constexpr int64_t kPiece = int64_t{1} << 30;  // MPI counts are ints

template <DType kType>
void add_in(void* terms, void* sums, int* count, MPI_Datatype* /*type*/) {
    add_rounded(kType, static_cast<const std::byte*>(terms), static_cast<std::byte*>(sums), *count);
}

// MPI has no 16-bit floats. These two last as long as the process.
MPI_Op sum_of(DType dtype) {
    const auto create = [](MPI_User_function* add) {
        MPI_Op op = MPI_OP_NULL;
        MPI_Op_create(add, 1, &op);
        return op;
    };
    static const std::array kNarrow = {create(add_in<DType::Bf16>), create(add_in<DType::Fp16>)};
    return dtype == DType::Fp32 ? MPI_SUM : kNarrow[dtype == DType::Bf16 ? 0 : 1];
}

class MpiTransport final : public Transport {
  public:
    MpiTransport(int rank, int size, const Control& control, MPI_Comm group, Device& device)
        : Transport(rank, size), control_(control), group_(group), device_(device) {}

    void exchange(const Messages& messages) override {
        exchange_during(messages, [] {});
    }

    void exchange_during(const Messages& messages, const std::function<void()>& work) override {
        start(messages);
        work();
        complete(kExchange);
    }

    // Every chunk is started before any is waited for, so that the link never waits for a handshake.
    void pipeline(int64_t chunks, const Prepare& prepare, const Consume& consume) override {
        for (int64_t chunk = 0; chunk < chunks; ++chunk) {
            start(prepare(chunk));
            is_done(started_.back());
        }
        for (int64_t chunk = 0; chunk < chunks; ++chunk) {
            complete(kExchange);
            consume(chunk);
        }
    }

    void all_gather(const std::byte* own, std::byte* all, int64_t bytes) override {
        if (bytes * size() > kPiece) return Transport::all_gather(own, all, bytes);
        begin();
        const auto count = static_cast<int>(bytes);
        MPI_Iallgather(outbox(own, bytes), count, MPI_BYTE, inbox(all, bytes * size()), count, MPI_BYTE, group_,
                       &started_.back().requests.emplace_back());
        complete("MPI_Allgather");
    }

    void sum(const LibrarySum& call) override {
        begin();
        const int64_t width = size_of(call.dtype);
        const std::byte* source = outbox(call.terms, call.count * width);
        if (call.mean) {
            source = started_.back().staged.emplace_back(Staged{terms_of(call, source, size()), nullptr}).host.data();
        }
        std::byte* target = inbox(call.sums, (call.shares.empty() ? call.count : call.shares[rank()].size()) * width);
        MPI_Datatype type = call.dtype == DType::Fp32 ? MPI_FLOAT : MPI_UINT16_T;
        const auto count_in = [width](int bytes) { return static_cast<int>(bytes / width); };
        // MPI takes a buffer of its own as large as each piece.
        constexpr int64_t kSummedPiece = int64_t{64} << 20;
        in_pieces(
            call.shares.empty() ? call.count * width : 0,
            [&](int64_t at, int bytes, MPI_Request* request) {
                MPI_Iallreduce(source + at, target + at, count_in(bytes), type, sum_of(call.dtype), group_, request);
                await("MPI_Allreduce", started_.back());
            },
            kSummedPiece);
        for (int root = 0; root < std::ssize(call.shares); ++root) {
            in_pieces(
                call.shares[root].size() * width,
                [&](int64_t at, int bytes, MPI_Request* request) {
                    MPI_Ireduce(source + call.shares[root].begin * width + at, root == rank() ? target + at : nullptr,
                                count_in(bytes), type, sum_of(call.dtype), root, group_, request);
                    if (call.count * width > kSummedPiece) await("MPI_Reduce", started_.back());
                },
                kSummedPiece);
        }
        complete(call.shares.empty() ? "MPI_Allreduce" : "MPI_Reduce");
    }

    void wait() override {
        control_.wait(progress::Activity::Working, "work queued on the GPU", [this] { return device_.idle(); });
    }

    double transfer_us() const override { return transfer_us_; }

  private:
    struct Staged {
        Bytes host;
        std::byte* target;  // on the device, for what arrives
    };

    // MPI reads and writes these until the transfer is complete.
    struct Transfer {
        std::vector<MPI_Request> requests;
        std::deque<Staged> staged;
    };

    static constexpr const char* kExchange = "an MPI exchange";

    void begin() {
        wait();
        started_.emplace_back();
    }

    void start(const Messages& messages) {
        begin();
        for (const Receive& receive : messages.receives) {
            std::byte* data = inbox(receive.data, receive.bytes);
            in_pieces(receive.bytes, [&](int64_t at, int bytes, MPI_Request* request) {
                MPI_Irecv(data + at, bytes, MPI_BYTE, receive.peer, 0, group_, request);
            });
        }
        for (const Send& send : messages.sends) {
            const std::byte* data = outbox(send.data, send.bytes);
            in_pieces(send.bytes, [&](int64_t at, int bytes, MPI_Request* request) {
                MPI_Isend(data + at, bytes, MPI_BYTE, send.peer, 0, group_, request);
            });
        }
    }

    // Asking also lets MPI make progress.
    static bool is_done(Transfer& transfer) {
        int done = 0;
        MPI_Testall(static_cast<int>(transfer.requests.size()), transfer.requests.data(), &done, MPI_STATUSES_IGNORE);
        return done != 0;
    }

    const std::byte* outbox(const std::byte* data, int64_t bytes) {
        if (device_.backend().host_memory) return data;
        Bytes& host = started_.back().staged.emplace_back(Staged{Bytes(bytes), nullptr}).host;
        device_.download(host, data);
        return host.data();
    }

    // A host buffer to receive into. It starts as NaN, like the device buffer, so that data that never arrives shows.
    std::byte* inbox(std::byte* data, int64_t bytes) {
        if (device_.backend().host_memory) return data;
        return started_.back().staged.emplace_back(Staged{Bytes(bytes, std::byte{0xFF}), data}).host.data();
    }

    template <class Start>
    void in_pieces(int64_t bytes, const Start& start_piece, int64_t piece = kPiece) {
        for (int64_t at = 0; at < bytes; at += piece) {
            start_piece(at, static_cast<int>(std::min(piece, bytes - at)), &started_.back().requests.emplace_back());
        }
    }

    void await(std::string_view what, Transfer& transfer) {
        const auto began = std::chrono::steady_clock::now();
        control_.wait(progress::Activity::Exchanging, what, [&transfer] { return is_done(transfer); });
        transfer_us_ += std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - began).count();
    }

    // The oldest transfer.
    void complete(std::string_view what) {
        await(what, started_.front());
        for (const Staged& each : started_.front().staged) {
            if (each.target != nullptr) device_.upload(each.target, each.host);
        }
        started_.pop_front();
    }

    const Control& control_;
    MPI_Comm group_;
    Device& device_;
    std::deque<Transfer> started_;
    double transfer_us_ = 0;
};

}  // namespace

std::unique_ptr<Transport> open_mpi_transport(const Control& control, MPI_Comm group, Device& device) {
    int rank = 0;
    int size = 0;
    MPI_Comm_rank(group, &rank);
    MPI_Comm_size(group, &size);
    return std::make_unique<MpiTransport>(rank, size, control, group, device);
}

}  // namespace rankcheck
