#include "comm/thread_ranks.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

#include "comm/host_sum.h"
#include "core/error.h"
#include "core/parallel.h"
#include "core/tensor.h"

namespace rankcheck {
namespace {

class Mailroom {
  public:
    void post(int from, const Send& send) {
        const std::lock_guard lock(mutex_);
        boxes_[{from, send.peer}].emplace_back(send.data, send.data + send.bytes);
        changed_.notify_all();
    }

    void collect(int to, const Receive& receive) {
        std::unique_lock lock(mutex_);
        std::deque<Bytes>& box = boxes_[{receive.peer, to}];
        changed_.wait(lock, [&] { return !box.empty() || failure_; });
        if (failure_) could_not_run("another rank failed");
        if (std::ssize(box.front()) != receive.bytes) {
            could_not_run("rank {} sent {} bytes where rank {} expects {}", receive.peer, box.front().size(), to,
                          receive.bytes);
        }
        std::copy(box.front().begin(), box.front().end(), receive.data);
        box.pop_front();
    }

    void fail(std::exception_ptr failure) {
        const std::lock_guard lock(mutex_);
        if (!failure_) failure_ = std::move(failure);
        changed_.notify_all();
    }

    std::exception_ptr failure() const { return failure_; }

  private:
    std::mutex mutex_;
    std::condition_variable changed_;
    std::map<std::pair<int, int>, std::deque<Bytes>> boxes_;
    std::exception_ptr failure_;
};

class ThreadTransport final : public Transport {
  public:
    ThreadTransport(int rank, int size, Mailroom& mailroom) : Transport(rank, size), mailroom_(mailroom) {}

    void exchange(const Messages& messages) override {
        for (const Send& send : messages.sends) {
            if (send.bytes > 0) mailroom_.post(rank(), send);
        }
        for (const Receive& receive : messages.receives) {
            if (receive.bytes > 0) mailroom_.collect(rank(), receive);
        }
    }

    // In rank order.
    void sum(const LibrarySum& call) override {
        const int64_t width = size_of(call.dtype);
        const Range own = call.shares.empty() ? Range{0, call.count} : call.shares[rank()];
        Bytes all(call.count * width * size());
        all_gather(terms_of(call, call.terms, size()).data(), all.data(), call.count * width);
        for (int peer = 1; peer < size(); ++peer) {
            add_rounded(call.dtype, all.data() + (peer * call.count + own.begin) * width,
                        all.data() + own.begin * width, own.size());
        }
        std::copy_n(all.begin() + own.begin * width, own.size() * width, call.sums);
    }

    void wait() override {}

  private:
    Mailroom& mailroom_;
};

}  // namespace

void run_thread_ranks(int ranks, const std::function<void(Transport&)>& body) {
    Mailroom mailroom;
    std::vector<std::jthread> threads;
    threads.reserve(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
        threads.emplace_back([&, rank] {
            try {
                divide_cores(ranks);
                ThreadTransport transport(rank, ranks, mailroom);
                body(transport);
            } catch (...) {
                mailroom.fail(std::current_exception());
            }
        });
    }
    threads.clear();
    if (mailroom.failure()) std::rethrow_exception(mailroom.failure());
}

}  // namespace rankcheck
