#include <algorithm>
#include <chrono>
#include <deque>

#include "comm/control.h"
#include "comm/transports.h"
#include "core/tensor.h"

namespace rankcheck {
namespace {

constexpr int64_t kPiece = int64_t{1} << 30;  // MPI counts are ints

class MpiTransport final : public Transport {
  public:
    MpiTransport(int rank, int size, const Control& control, MPI_Comm group, Device& device)
        : Transport(rank, size), control_(control), group_(group), device_(device) {}

    void exchange(const Messages& messages) override {
        exchange_during(messages, [] {});
    }

    void exchange_during(const Messages& messages, const std::function<void()>& work) override {
        wait();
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
        work();
        complete("an MPI exchange");
    }

    void all_gather(const std::byte* own, std::byte* all, int64_t bytes) override {
        if (bytes * size() > kPiece) return Transport::all_gather(own, all, bytes);
        wait();
        const auto count = static_cast<int>(bytes);
        MPI_Iallgather(outbox(own, bytes), count, MPI_BYTE, inbox(all, bytes * size()), count, MPI_BYTE, group_,
                       &requests_.emplace_back());
        complete("MPI_Allgather");
    }

    void all_reduce(const std::byte* own, std::byte* sum, int64_t count) override {
        wait();
        const int64_t total = count * size_of(DType::Fp32);
        const std::byte* source = outbox(own, total);
        std::byte* target = inbox(sum, total);
        in_pieces(total, [&](int64_t at, int bytes, MPI_Request* request) {
            MPI_Iallreduce(source + at, target + at, bytes / 4, MPI_FLOAT, MPI_SUM, group_, request);
        });
        complete("MPI_Allreduce");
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

    const std::byte* outbox(const std::byte* data, int64_t bytes) {
        if (device_.backend().host_memory) return data;
        Bytes& host = staged_.emplace_back(Staged{Bytes(bytes), nullptr}).host;
        device_.download(host, data);
        return host.data();
    }

    // A host buffer to receive into. It starts as NaN, like the device buffer, so that data that never arrives shows.
    std::byte* inbox(std::byte* data, int64_t bytes) {
        if (device_.backend().host_memory) return data;
        return staged_.emplace_back(Staged{Bytes(bytes, std::byte{0xFF}), data}).host.data();
    }

    template <class Start>
    void in_pieces(int64_t bytes, const Start& start) {
        for (int64_t at = 0; at < bytes; at += kPiece) {
            start(at, static_cast<int>(std::min(kPiece, bytes - at)), &requests_.emplace_back());
        }
    }

    void complete(std::string_view what) {
        const auto began = std::chrono::steady_clock::now();
        control_.wait(progress::Activity::Exchanging, what, [this] {
            int done = 0;
            MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &done, MPI_STATUSES_IGNORE);
            return done != 0;
        });
        transfer_us_ += std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - began).count();
        for (const Staged& each : staged_) {
            if (each.target != nullptr) device_.upload(each.target, each.host);
        }
        requests_.clear();
        staged_.clear();
    }

    const Control& control_;
    MPI_Comm group_;
    Device& device_;
    std::vector<MPI_Request> requests_;
    std::deque<Staged> staged_;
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
