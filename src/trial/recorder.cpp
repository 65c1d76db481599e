#include "trial/recorder.h"

namespace rankcheck {

void Recorder::around(const Messages& messages, const std::function<void()>& call) {
    log_.sends.insert(log_.sends.end(), messages.sends.begin(), messages.sends.end());
    log_.receives.insert(log_.receives.end(), messages.receives.begin(), messages.receives.end());
    transfers_.push_back({log_.sends.size(), log_.receives.size()});
    if (hooks_.before) hooks_.before(messages);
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

void Recorder::all_reduce(const std::byte* own, std::byte* sum, int64_t count) {
    summed_bytes_ += count * static_cast<int64_t>(sizeof(float));
    inner_.all_reduce(own, sum, count);
}

int64_t Recorder::bytes_sent() const {
    int64_t total = summed_bytes_ * 2 * (size() - 1) / size();
    for (const Send& send : log_.sends) total += send.peer != rank() ? send.bytes : 0;
    return total;
}

}  // namespace rankcheck
