#include "ops/ring_layout.h"

#include <fmt/format.h>

#include <algorithm>

namespace rankcheck {
namespace {

const Names kLayoutNames = {"contiguous", "zigzag", "striped", "transformer_engine"};

int read_degree(Keys& keys, int ranks) {
    const int64_t degree = keys.integer("ulysses_degree", 1, 1);
    if (ranks % degree == 0) return static_cast<int>(degree);
    std::vector<int> divisors;
    for (int each = 1; each < ranks; ++each) {
        if (ranks % each == 0) divisors.push_back(each);
    }
    keys.fail("ulysses_degree", "ulysses_degree is {}, which does not divide the case's {}; {}{}{} would fit", degree,
              plural(ranks, "rank"), fmt::join(divisors, ", "), divisors.empty() ? "" : " or ", ranks);
}

}  // namespace

RingLayout::RingLayout(const Description& description)
    : order_(static_cast<Order>(description.keys.choice("layout", kLayoutNames))),
      degree_(read_degree(description.keys, description.ranks)),
      places_(description.ranks / degree_) {
    const Keys& keys = description.keys;
    const Shards shards(description, "q", 0);
    total_ = shards.total();
    require_whole_chunks(keys);
    const bool lengths_are_given = description.files.has_shape("q") || keys.has("shards") || keys.has("shard_len");
    cut(shards, lengths_are_given);
    if (lengths_are_given) require_lengths(description, shards);
}

std::vector<KeyHelp> RingLayout::keys() {
    std::vector<KeyHelp> all = Shards::keys();
    all.insert(all.end(), {{"layout", "which tokens a rank holds: contiguous, zigzag, striped or transformer_engine"},
                           {"ulysses_degree", "ranks that share one place in the ring, each with some of its heads"}});
    return all;
}

void RingLayout::require_whole_chunks(const Keys& keys) const {
    if (order_ != Order::Zigzag && order_ != Order::TransformerEngine) return;
    const int64_t chunks = int64_t{2} * places_ * (order_ == Order::Zigzag ? 1 : degree_);
    if (total_ % chunks == 0) return;
    const int64_t below = total_ / chunks * chunks;
    keys.fail("layout", "{} cuts the sequence into {} equal chunks, but it has {}; {}{} would fit",
              kLayoutNames[static_cast<size_t>(order_)], chunks, plural(total_, "token"),
              below >= int64_t{places_} * degree_ ? fmt::format("{} or ", below) : "", below + chunks);
}

void RingLayout::cut(const Shards& shards, bool lengths_are_given) {
    const bool as_given = order_ == Order::Contiguous && lengths_are_given;
    for (int place = 0; order_ == Order::Contiguous && place < places_; ++place) {
        starts_.push_back((as_given ? shards.of(first_rank_of(place)) : even_part(total_, places_, place)).begin);
    }
    starts_.push_back(total_);
    for (int rank = 0; rank < shards.ranks(); ++rank) {
        const int place = place_of(rank);
        const int64_t rows = length(place);
        longest_ = std::max(longest_, rows);
        if (as_given) {
            pieces_.push_back({{shards.of(rank).begin - starts_[place], shards.of(rank).end - starts_[place]}});
        } else if (order_ == Order::TransformerEngine) {
            const int chunks = 2 * degree_;
            pieces_.push_back(
                {even_part(rows, chunks, rank % degree_), even_part(rows, chunks, chunks - 1 - rank % degree_)});
        } else {
            pieces_.push_back({even_part(rows, degree_, rank % degree_)});
        }
    }
}

void RingLayout::require_lengths(const Description& description, const Shards& shards) const {
    constexpr size_t kMostListed = 16;
    Shape fitting;
    for (int rank = 0; rank < shards.ranks(); ++rank) fitting.push_back(rows(rank));
    for (int rank = 0; rank < shards.ranks(); ++rank) {
        if (shards.of(rank).size() == fitting[rank]) continue;
        description.keys.fail(
            "layout", "rank {} has {}, but {} gives it {} of the {}; {}layout = \"contiguous\" takes any shards", rank,
            plural(shards.of(rank).size(), "token"), kLayoutNames[static_cast<size_t>(order_)], fitting[rank], total_,
            fitting.size() <= kMostListed ? fmt::format("shards of {} would fit, and ", to_string(fitting)) : "");
    }
}

std::vector<TokenRun> RingLayout::runs(int place) const {
    if (order_ == Order::Contiguous) return {{starts_[place], 1, {0, starts_[place + 1] - starts_[place]}}};
    if (order_ == Order::Striped) return {{place, places_, {0, even_part(total_, places_, place).size()}}};
    const int64_t chunk = total_ / places_ / 2;
    return {{place * chunk, 1, {0, chunk}}, {total_ - (place + 1) * chunk, 1, {chunk, 2 * chunk}}};
}

int64_t RingLayout::token_at(int place, int64_t row) const {
    const std::vector<TokenRun> own = runs(place);
    const TokenRun& run = own.front().rows.holds(row) ? own.front() : own.back();
    return run.first + (row - run.rows.begin) * run.stride;
}

int64_t RingLayout::rows(int rank) const {
    int64_t count = 0;
    for (const Range& piece : pieces_[rank]) count += piece.size();
    return count;
}

int64_t RingLayout::row_in_place(int rank, int64_t row) const {
    const std::vector<Range>& own = pieces_[rank];
    return row < own.front().size() ? own.front().begin + row : own.back().begin + row - own.front().size();
}

std::vector<int64_t> RingLayout::seams(int rank) const {
    const Range first = pieces_[rank].front();
    const int64_t second_run = runs(place_of(rank)).back().rows.begin;
    const int64_t seam = second_run > first.begin && second_run < first.end ? second_run - first.begin : first.size();
    return seam < rows(rank) ? std::vector{seam} : std::vector<int64_t>();
}

RingLayout::Holder RingLayout::holder_of(int64_t token) const {
    int64_t place = token % places_;
    int64_t row = token / places_;
    if (order_ == Order::Contiguous) {
        place = std::ranges::upper_bound(starts_, token) - starts_.begin() - 1;
        row = token - starts_[place];
    } else if (order_ != Order::Striped) {
        const int64_t chunk = total_ / places_ / 2;
        const bool late = token >= total_ / 2;
        place = (late ? total_ - 1 - token : token) / chunk;
        row = token % chunk + (late ? chunk : 0);
    }
    for (int rank = first_rank_of(static_cast<int>(place));; ++rank) {
        int64_t before = 0;
        for (const Range& piece : pieces_[rank]) {
            if (piece.holds(row)) return {rank, before + row - piece.begin};
            before += piece.size();
        }
    }
}

}  // namespace rankcheck
