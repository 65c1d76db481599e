// Moves device memory among the ranks of one group, in order with the device's stream.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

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

    // The library's own sum of `count` floats.
    virtual void all_reduce(const std::byte* own, std::byte* sum, int64_t count) = 0;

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
