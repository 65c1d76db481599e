#include "ops/ulysses.h"

#include <algorithm>
#include <numeric>

#include "ops/wire.h"

namespace rankcheck {
namespace {

constexpr int64_t kDefaultShard = 24;

std::vector<int64_t> shards_of_files(const Description& description, const std::string& input, int64_t extra_rows) {
    std::vector<int64_t> lengths;
    for (int rank = 0; rank < description.ranks; ++rank) {
        const int64_t rows = description.files.shape(input, rank, {"tokens", "heads", "head_dim"})[0];
        if (rows < extra_rows) {
            description.keys.fail("text_len", "text_len is {}, but rank {}'s {} has only {} rows", extra_rows, rank,
                                  input, rows);
        }
        lengths.push_back(rows - extra_rows);
    }
    return lengths;
}

// Empty if no key says.
std::vector<int64_t> shards_of_keys(const Description& description) {
    Keys& keys = description.keys;
    if (keys.has("shards") && keys.has("shard_len")) keys.fail("shard_len", "give shards or shard_len, not both");
    if (const auto listed = keys.integers("shards", 0)) {
        if (std::ssize(*listed) != description.ranks) {
            keys.fail("shards", "shards lists {} ranks, but the case runs on {}; add ranks = {}", listed->size(),
                      description.ranks, listed->size());
        }
        return *listed;
    }
    return keys.has("shard_len") ? std::vector<int64_t>(description.ranks, keys.integer("shard_len", 1, 1))
                                 : std::vector<int64_t>{};
}

Messages with_peer(const Messages& messages, int peer) {
    Messages result = messages;
    std::erase_if(result.sends, [peer](const Send& send) { return send.peer != peer; });
    std::erase_if(result.receives, [peer](const Receive& receive) { return receive.peer != peer; });
    return result;
}

}  // namespace

const std::vector<KeyHelp>& Shards::keys() {
    static const std::vector<KeyHelp> kKeys = {
        {"seq_len", "sharded tokens in all; the first shards are longer by one"},
        {"shard_len", "tokens on each rank, for a case that grows with the job"},
        {"shards", "tokens on each rank, as a list"},
        {"schedule", "alltoall, pairwise or roundrobin"},
    };
    return kKeys;
}

Shards::Shards(const Description& description, const std::string& input, int64_t extra_rows) {
    Keys& keys = description.keys;
    const bool from_files = description.files.has_shape(input);
    std::vector<int64_t> lengths = shards_of_keys(description);
    if (from_files) {
        const std::vector<int64_t> found = shards_of_files(description, input, extra_rows);
        if (!lengths.empty() && lengths != found) {
            keys.fail(keys.has("shards") ? "shards" : "shard_len",
                      "the inputs have shards of {} tokens; leave the key out", to_string(found));
        }
        lengths = found;
    }
    const int64_t sum = std::accumulate(lengths.begin(), lengths.end(), int64_t{0});
    if (!from_files && !lengths.empty() && keys.has("seq_len") && keys.integer("seq_len", sum, 1) != sum) {
        keys.fail("seq_len",
                  "seq_len differs from the {} tokens that shard_len or shards give on {} ranks; give one of them", sum,
                  description.ranks);
    }
    const int64_t total = description.extent("seq_len", kDefaultShard * description.ranks,
                                             lengths.empty() ? std::nullopt : std::optional(sum));
    starts_.push_back(0);
    for (int rank = 0; rank < description.ranks; ++rank) {
        starts_.push_back(lengths.empty() ? even_part(total, description.ranks, rank).end
                                          : starts_.back() + lengths[rank]);
        if (of(rank).size() + extra_rows > 0) continue;
        keys.fail(keys.has("shards") ? "shards" : "seq_len",
                  "seq_len {} on {} ranks leaves rank {} without a token; use more tokens or fewer ranks", total,
                  description.ranks, rank);
    }
}

std::vector<Range> Shards::ranges() const {
    std::vector<Range> all;
    for (int rank = 0; rank < ranks(); ++rank) all.push_back(of(rank));
    return all;
}

int Shards::holder_of(int64_t token) const {
    return static_cast<int>(std::upper_bound(starts_.begin(), starts_.end(), token) - starts_.begin()) - 1;
}

Schedule read_schedule(Keys& keys) {
    return static_cast<Schedule>(keys.choice("schedule", {"alltoall", "pairwise", "roundrobin"}));
}

void exchange_in_order(Schedule schedule, Transport& transport, const Messages& messages) {
    if (schedule == Schedule::AllToAll) return transport.exchange(messages);
    const int rank = transport.rank();
    for (int round = 0; round < transport.size(); ++round) {
        // Round robin pairs the ranks whose sum is the round. Pairwise visits them in order.
        const int peer = schedule == Schedule::Pairwise ? round : (round - rank + transport.size()) % transport.size();
        const Messages pair = with_peer(messages, peer);
        if (schedule == Schedule::RoundRobin || peer == rank) {
            transport.exchange(pair);
            continue;
        }
        // The lower rank sends first and the higher receives first, so neither needs the other to buffer.
        const Messages sends{pair.sends, {}};
        const Messages receives{{}, pair.receives};
        transport.exchange(rank < peer ? sends : receives);
        transport.exchange(rank < peer ? receives : sends);
    }
}

std::vector<Range> shares_of_heads(int64_t heads, int ranks) {
    std::vector<Range> shares;
    for (int rank = 0; rank < ranks; ++rank) shares.push_back(even_part(heads, ranks, rank));
    return shares;
}

std::vector<Range> kv_heads_read(const std::vector<Range>& shares, int64_t heads_per_kv) {
    std::vector<Range> read;
    for (const Range& own : shares) {
        read.push_back(own.size() > 0 ? Range{own.begin / heads_per_kv, ceil_div(own.end, heads_per_kv)} : Range{});
    }
    return read;
}

HeadExchange::HeadExchange(std::string name, Layout layout, std::optional<DType> format)
    : name_(std::move(name)), layout_(std::move(layout)), format_(format) {}

kernels::Groups HeadExchange::groups(int64_t first, int64_t count) const {
    const DType format = format_.value_or(DType::Int8);
    return {{layout_.head_dim, layout_.head_dim, info(format).bits}, format, DType::Fp32, first, count};
}

int64_t HeadExchange::packed_heads() const {
    int64_t total = 0;
    for (const Range& heads : layout_.owned) total += heads.size();
    return total;
}

void HeadExchange::take_heads(Execution& execution, int rank, const std::byte* source, int64_t rows,
                              std::byte* target) const {
    if (rows * own_token_bytes(rank) == 0) return;
    execution.launch("pack", kernels::CopyArgs{.source = source + owned(rank).begin * head_bytes(),
                                               .target = target,
                                               .source_pitch = {.inner = token_bytes()},
                                               .target_pitch = {.inner = own_token_bytes(rank)},
                                               .inner = rows,
                                               .run = own_token_bytes(rank)});
}

void HeadExchange::reserve_outward(std::vector<BufferSpec>& specs, int rank) const {
    const int64_t packed = tokens(rank).size() * packed_heads();
    specs.push_back({name_ + " packed", elements({packed, head_bytes()})});
    if (!format_) return;
    Wire::reserve(specs, name_ + " sent", groups(0, packed));
    Wire::reserve(specs, name_ + " received", groups(0, layout_.tokens.back().end * owned(rank).size()));
}

void HeadExchange::start_outward(Execution& execution, const std::byte* shard, std::byte* gathered,
                                 Messages& messages) const {
    const int rank = execution.transport().rank();
    const int64_t rows = tokens(rank).size();
    const int64_t own_heads = owned(rank).size();
    std::byte* packed = execution.buffer(name_ + " packed");
    int64_t first = 0;  // counts tokens times heads, as groups do
    for (int peer = layout_.first_rank; peer < end_rank(); ++peer) {
        const kernels::Groups out = groups(first, rows * owned(peer).size());
        const kernels::Groups in = groups(tokens(peer).begin * own_heads, tokens(peer).size() * own_heads);
        take_heads(execution, peer, shard, rows, packed + out.first * head_bytes());
        if (format_) {
            Wire(execution, name_ + " sent").at(out).send(messages, peer, out);
            Wire(execution, name_ + " received").at(in).receive(messages, peer, in);
        } else {
            messages.sends.push_back({peer, packed + out.first * head_bytes(), out.count * head_bytes()});
            messages.receives.push_back({peer, gathered + in.first * head_bytes(), in.count * head_bytes()});
        }
        first += out.count;
    }
    if (format_ && first > 0) {
        execution.launch("quantize",
                         Wire(execution, name_ + " sent").quantize(groups(0, first), layout_.dtype, packed));
    }
}

void HeadExchange::finish_outward(Execution& execution, std::byte* gathered) const {
    const kernels::Groups all = groups(0, layout_.tokens.back().end * owned(execution.transport().rank()).size());
    if (format_ && all.count > 0) {
        execution.launch("decode", Wire(execution, name_ + " received").sum(all, 1, layout_.dtype, gathered));
    }
}

void HeadExchange::reserve_return(std::vector<BufferSpec>& specs, const std::string& part, int64_t rows) const {
    specs.push_back({name_ + " returned " + part, elements({rows, token_bytes()})});
}

void HeadExchange::start_return(Execution& execution, const std::string& part, const std::byte* gathered,
                                const std::function<Range(int)>& rows_for, Messages& messages) const {
    const int rank = execution.transport().rank();
    const int64_t rows = rows_for(rank).size();
    std::byte* returned = execution.buffer(name_ + " returned " + part);
    for (int peer = layout_.first_rank; peer < end_rank(); ++peer) {
        const Range theirs = rows_for(peer);
        messages.sends.push_back(
            {peer, gathered + theirs.begin * own_token_bytes(rank), theirs.size() * own_token_bytes(rank)});
        messages.receives.push_back(
            {peer, returned + rows * owned(peer).begin * head_bytes(), rows * own_token_bytes(peer)});
    }
}

void HeadExchange::finish_return(Execution& execution, const std::string& part, int64_t rows, std::byte* shard) const {
    const std::byte* returned = execution.buffer(name_ + " returned " + part);
    for (int peer = layout_.first_rank; peer < end_rank(); ++peer) {
        if (rows * own_token_bytes(peer) == 0) continue;
        const int64_t before = owned(peer).begin * head_bytes();
        execution.launch("unpack", kernels::CopyArgs{.source = returned + rows * before,
                                                     .target = shard + before,
                                                     .source_pitch = {.inner = own_token_bytes(peer)},
                                                     .target_pitch = {.inner = token_bytes()},
                                                     .inner = rows,
                                                     .run = own_token_bytes(peer)});
    }
}

}  // namespace rankcheck
