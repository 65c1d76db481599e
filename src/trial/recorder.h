// A Transport decorator that notes where data went. It keeps only addresses, so the timed run is as it would be
// without it; the bytes are digested afterwards, and only if the case failed.
#pragma once

#include <functional>

#include "kernels/seal.h"
#include "ops/device_memory.h"
#include "ops/transport.h"

namespace rankcheck {

// Of what a message held: its bytes, or its seal if it has one.
template <class Message>
uint64_t digest_of_message(const Message& message, const DeviceMemory& memory, uint64_t seed) {
    return message.seal != nullptr ? memory.digest_of(message.seal, kernels::kSealBytes, seed)
                                   : memory.digest_of(message.data, message.bytes, seed);
}

class Recorder final : public Transport {
  public:
    // For an injected fault.
    struct Hooks {
        std::function<void(const Messages&)> before;
        std::function<void(const Messages&)> after;
    };

    explicit Recorder(Transport& inner) : Transport(inner.rank(), inner.size()), inner_(inner) {}
    void set_hooks(Hooks hooks) { hooks_ = std::move(hooks); }

    void exchange(const Messages& messages) override;
    void exchange_during(const Messages& messages, const std::function<void()>& work) override;
    void all_gather(const std::byte* own, std::byte* all, int64_t bytes) override;
    void sum(const LibrarySum& call) override;
    void pipeline(int64_t chunks, const Prepare& prepare, const Consume& consume) override;
    int64_t chunk_bytes() const override { return inner_.chunk_bytes(); }
    void wait() override { inner_.wait(); }
    double transfer_us() const override { return inner_.transfer_us(); }

    void forget() {
        log_ = {};
        transfers_.clear();
    }

    // How long the log was after each transfer.
    struct Counts {
        size_t sends = 0;
        size_t receives = 0;
    };
    const std::vector<Counts>& transfers() const { return transfers_; }

    const Messages& log() const { return log_; }
    bool library_summed() const { return library_summed_; }

    // To other ranks. The library's own sum is counted as a ring sends it: 2 (R - 1) / R of the data, or for a
    // reduce-scatter the other ranks' shares.
    int64_t bytes_sent() const;

  private:
    void note(const Messages& messages);
    void around(const Messages& messages, const std::function<void()>& call);

    Transport& inner_;
    Hooks hooks_;
    Messages log_;
    std::vector<Counts> transfers_;
    bool library_summed_ = false;
    int64_t sent_by_library_ = 0;
};

}  // namespace rankcheck
