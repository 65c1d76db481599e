#include "trial/recorder.h"

namespace rankcheck {

void Recorder::note(const Messages& messages) {
    log_.sends.insert(log_.sends.end(), messages.sends.begin(), messages.sends.end());
    log_.receives.insert(log_.receives.end(), messages.receives.begin(), messages.receives.end());
    transfers_.push_back({log_.sends.size(), log_.receives.size()});
    if (hooks_.before) hooks_.before(messages);
}

void Recorder::around(const Messages& messages, const std::function<void()>& call) {
    note(messages);
    call();
    if (hooks_.after) hooks_.after(messages);
}

void Recorder::exchange(const Messages& messages) {
    around(messages, [&] { inner_.exchange(messages); });
}

void Recorder::exchange_during(const Messages& messages, const std::function<void()>& work) {
    around(messages, [&] { inner_.exchange_during(messages, work); });
}

void Recorder::all_gather(const std::byte* own, std::byte* all, int64_t bytes) {
    around(gather_messages(own, all, bytes), [&] { inner_.all_gather(own, all, bytes); });
}

void Recorder::pipeline(int64_t chunks, const Prepare& prepare, const Consume& consume) {
    std::vector<Messages> all(chunks);
    const auto noted = [&](int64_t chunk) {
        note(all[chunk] = prepare(chunk));
        return all[chunk];
    };
    inner_.pipeline(chunks, noted, [&](int64_t chunk) {
        if (hooks_.after) hooks_.after(all[chunk]);
        consume(chunk);
    });
}

void Recorder::sum(const LibrarySum& call) {
    const int64_t width = size_of(call.dtype);
    library_summed_ = true;
    sent_by_library_ += call.shares.empty() ? call.count * width * 2 * (size() - 1) / size()
                                            : (call.count - call.shares[rank()].size()) * width;
    inner_.sum(call);
}

int64_t Recorder::bytes_sent() const {
    int64_t total = sent_by_library_;
    for (const Send& send : log_.sends) total += send.peer != rank() ? send.bytes : 0;
    return total;
}

}  // namespace rankcheck
