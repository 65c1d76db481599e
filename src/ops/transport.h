// Moves device memory among the ranks of one group, in order with the device's stream.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "core/tensor.h"
#include "kernels/device.h"

namespace rankcheck {

// A message whose memory is used again names its seal: where the run leaves a checksum of it, for the audit. Then so
// must the other end.
struct Send {
    int peer;
    const std::byte* data;
    int64_t bytes;
    const std::byte* seal = nullptr;
};

struct Receive {
    int peer;
    std::byte* data;
    int64_t bytes;
    const std::byte* seal = nullptr;
};

// Messages that may depend on each other, and so start together. Those between two ranks match in order.
struct Messages {
    std::vector<Send> sends;
    std::vector<Receive> receives;
};

// A sum over ranks that the library adds itself, in an order of its own and in the values' own type.
struct LibrarySum {
    const std::byte* terms = nullptr;
    std::byte* sums = nullptr;
    DType dtype = DType::Fp32;
    int64_t count = 0;          // of a rank's terms
    bool mean = false;          // each term is first multiplied by the rounded 1 / ranks, as in NCCL
    std::vector<Range> shares;  // the sums that each rank gets; empty if every rank gets all
};

class Transport {
  public:
    Transport(int rank, int size) : rank_(rank), size_(size) {}
    virtual ~Transport() = default;
    Transport(const Transport&) = delete;
    Transport& operator=(const Transport&) = delete;

    int rank() const { return rank_; }
    int size() const { return size_; }

    // A send may wait for its receive. One to this rank itself needs its receive in the same call.
    virtual void exchange(const Messages& messages) = 0;

    // The same, but the messages may travel while the kernels that `work` launches run. Those may read what is sent,
    // and must not touch what is received.
    virtual void exchange_during(const Messages& messages, const std::function<void()>& work) {
        work();
        exchange(messages);
    }

    // Rank r's `bytes` arrive at r * bytes.
    virtual void all_gather(const std::byte* own, std::byte* all, int64_t bytes) {
        exchange(gather_messages(own, all, bytes));
    }

    virtual void sum(const LibrarySum& call) = 0;

    // For each chunk, prepare() launches the kernels that make its messages, and consume() those that use what arrived.
    // The kernels of one chunk may run while the messages of others travel.
    using Prepare = std::function<Messages(int64_t chunk)>;
    using Consume = std::function<void(int64_t chunk)>;
    virtual void pipeline(int64_t chunks, const Prepare& prepare, const Consume& consume) {
        Messages next = prepare(0);
        if (chunks == 1) exchange(next);
        for (int64_t chunk = 0; chunks > 1 && chunk < chunks; ++chunk) {
            exchange_during(std::exchange(next, {}), [&] {
                if (chunk + 1 < chunks) next = prepare(chunk + 1);
                if (chunk > 0) consume(chunk - 1);
            });
        }
        consume(chunks - 1);
    }

    // The shortest message that is worth a chunk of its own.
    virtual int64_t chunk_bytes() const { return int64_t{1} << 18; }

    // Until all that was queued here and on the device is done.
    virtual void wait() = 0;

    // The time that its transfers have taken so far, waits for other ranks included. Current after wait().
    virtual double transfer_us() const { return 0; }

    // The ncclComm_t underneath, if there is one.
    virtual void* nccl_comm() const { return nullptr; }

  protected:
    Messages gather_messages(const std::byte* own, std::byte* all, int64_t bytes) const {
        Messages messages;
        for (int peer = 0; peer < size_; ++peer) {
            messages.sends.push_back({peer, own, bytes});
            messages.receives.push_back({peer, all + peer * bytes, bytes});
        }
        return messages;
    }

  private:
    int rank_;
    int size_;
};

}  // namespace rankcheck
