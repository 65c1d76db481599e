#include "ops/kv_cache.h"

#include <algorithm>

#include "kernels/copy.h"

namespace rankcheck {
namespace {

constexpr int64_t kCacheChunk = 64;

std::vector<Range> read_keep(Keys& step, int64_t removed) {
    std::vector<Range> ranges;
    for (const Value& pair : step.list("keep", Value::Kind::List)) {
        const auto is_count = [](const Value& item) {
            return item.kind == Value::Kind::Integer && item.integer >= 0 && item.integer <= Keys::kLargest;
        };
        if (pair.items.size() != 2 || !is_count(pair.items[0]) || !is_count(pair.items[1]) ||
            pair.items[1].integer == 0) {
            step.fail("keep", "keep holds {}, but a range is [begin, length] with begin >= 0 and length >= 1",
                      pair.toml());
        }
        const Range range{pair.items[0].integer, pair.items[0].integer + pair.items[1].integer};
        if (range.end > removed) {
            step.fail("keep", "keep range {} lies outside the {} removed tokens, from which it counts", pair.toml(),
                      removed);
        }
        if (!ranges.empty() && range.begin < ranges.back().end) {
            step.fail("keep", "keep range {} overlaps or precedes the one before it", pair.toml());
        }
        ranges.push_back(range);
    }
    return ranges;
}

int64_t tokens_kept(const golden::CacheStep& step) {
    int64_t count = 0;
    for (const Range& range : step.keep) count += range.size();
    return count;
}

std::string cache_name(const std::string& operand, int64_t capacity) {
    return fmt::format("{} cache of {}", operand, capacity);
}

}  // namespace

std::vector<golden::CacheStep> read_cache_steps(Keys& keys) {
    std::vector<golden::CacheStep> steps;
    int64_t length = 0;
    int64_t appended = 0;
    for (const Value& table : keys.list("steps", Value::Kind::Table)) {
        Keys step(table, fmt::format("{}: steps[{}]", keys.subject(), steps.size()));
        step.refuse_unknown({"append", "remove", "keep"});
        const int64_t remove = step.integer("remove", 0, 0);
        if (remove > length) step.fail("remove", "remove is {}, but the cache holds {} tokens", remove, length);
        steps.push_back({remove, read_keep(step, remove), step.integer("append", 0, 0)});
        length += tokens_kept(steps.back()) + steps.back().append - remove;
        appended += steps.back().append;
    }
    if (keys.has("steps") && appended == 0) keys.fail("steps", "steps appends no token, so there is nothing to check");
    return steps;
}

KvCache::KvCache(std::vector<golden::CacheStep> steps, int64_t batch, const Heads& heads)
    : steps_(std::move(steps)), batch_(batch), heads_(heads) {
    State state;
    for (const golden::CacheStep& step : steps_) {
        state.kept = state.length - step.remove + tokens_kept(step);
        state.length = state.kept + step.append;
        if (state.length > state.capacity) {
            state.capacity = std::max(ceil_div(state.length, kCacheChunk) * kCacheChunk, 2 * state.capacity);
        }
        states_.push_back(state);
        state.appended += step.append;
    }
}

std::vector<BufferSpec> KvCache::workspace() const {
    std::vector<BufferSpec> specs;
    int64_t capacity = 0;
    int64_t most_kept = 0;
    for (size_t step = 0; step < steps_.size(); ++step) {
        most_kept = std::max(most_kept, tokens_kept(steps_[step]));
        if (states_[step].capacity == capacity) continue;
        capacity = states_[step].capacity;
        for (const char* operand : {"k", "v"}) {
            specs.push_back({cache_name(operand, capacity), capacity * token_bytes(width_of(operand))});
        }
    }
    specs.push_back({"kept tokens", most_kept * token_bytes(std::max(heads_.dim, heads_.v_dim))});
    return specs;
}

KvCache::View KvCache::view(Execution& execution, const std::string& operand, int64_t capacity) const {
    const int64_t dim = width_of(operand);
    const int64_t token = heads_.kv_heads * dim;
    return {execution.buffer(cache_name(operand, capacity)),
            operand == "k" ? kernels::HeadStrides{token, batch_ * token, dim}
                           : kernels::HeadStrides{capacity * token, dim, capacity * dim},
            dim};
}

void KvCache::move(Execution& execution, const View& from, int64_t first, int64_t count, const View& to,
                   int64_t place) const {
    if (count == 0) return;
    const int64_t size = size_of(heads_.dtype);
    const auto pitch = [size](const View& each) {
        return kernels::Pitch{each.strides.batch * size, each.strides.token * size, each.strides.head * size};
    };
    execution.launch("cache",
                     kernels::CopyArgs{from.data + first * pitch(from).middle, to.data + place * pitch(to).middle,
                                       pitch(from), pitch(to), batch_, count, heads_.kv_heads, from.dim * size});
}

// Kept tokens go through a second buffer: in place, one range could land on another before that one has moved.
void KvCache::compact(Execution& execution, const View& cache, size_t step) const {
    const int64_t before = states_[step - 1].length;
    const int64_t start = before - steps_[step].remove;
    const int64_t token = heads_.kv_heads * cache.dim;
    const View aside{execution.buffer("kept tokens"), {token, batch_ * token, cache.dim}, cache.dim};
    int64_t kept = 0;
    for (const Range& range : steps_[step].keep) {
        move(execution, cache, start + range.begin, range.size(), aside, kept);
        kept += range.size();
    }
    const int64_t size = size_of(heads_.dtype);
    const int64_t runs = batch_ * token / cache.strides.token;  // 1 in K, and one for each batch and head in V
    for (int64_t run = 0; run < runs; ++run) {
        execution.poison(cache.data + (run * cache.strides.head + start * cache.strides.token) * size,
                         (before - start) * cache.strides.token * size);
    }
    move(execution, aside, 0, kept, cache, start);
}

void KvCache::advance(Execution& execution, size_t step, kernels::AttentionArgs& args) const {
    const State& state = states_[step];
    if (state.capacity == 0) return;
    const int64_t all_tokens = states_.back().appended + steps_.back().append;
    for (const std::string operand : {"k", "v"}) {
        const View cache = view(execution, operand, state.capacity);
        if (step > 0 && states_[step - 1].capacity > 0) {
            const View old = view(execution, operand, states_[step - 1].capacity);
            if (steps_[step].remove > 0) compact(execution, old, step);
            if (old.data != cache.data) move(execution, old, 0, state.kept, cache, 0);
        }
        const int64_t token = heads_.kv_heads * cache.dim;
        const View input{execution.buffer(operand), {all_tokens * token, token, cache.dim}, cache.dim};
        move(execution, input, state.appended, steps_[step].append, cache, state.kept);
        (operand == "k" ? args.k : args.v) = cache.data;
        (operand == "k" ? args.k_strides : args.v_strides) = cache.strides;
    }
    args.kv_len = static_cast<int>(state.length);
}

}  // namespace rankcheck
