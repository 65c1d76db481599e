#include "ops/query_rows.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "core/random.h"

namespace rankcheck {

ChosenRows ChosenRows::all_of(int64_t length) {
    std::vector<int64_t> all(length);
    std::iota(all.begin(), all.end(), 0);
    return {all, all};
}

void ChosenRows::spread_over_queries(Expectation& golden) const {
    golden.shape[1] = std::ssize(row_of);
    golden.row_width = golden.shape[2] * golden.shape[3];
    for (int64_t batch = 0; batch < golden.shape[0]; ++batch) {
        for (const int64_t row : row_of) golden.row_of.push_back(row < 0 ? -1 : batch * std::ssize(queries) + row);
    }
}

const std::vector<KeyHelp>& QueryRows::keys() {
    static const std::vector<KeyHelp> kKeys = {
        {"distinct_queries", "each query is one of so many, so all of a large output is checked by few golden rows"},
        sample_key(),
    };
    return kKeys;
}

KeyHelp QueryRows::sample_key() {
    return {"sample_rows", "check so many query rows, edges included; the others need only be finite"};
}

QueryRows::QueryRows(const Description& description, int64_t length, std::string_view position_matters)
    : length_(length) {
    Keys& keys = description.keys;
    // Stored goldens list the keys that were read, so these are read only where they are given.
    if (keys.has("distinct_queries")) distinct_ = keys.integer("distinct_queries", 0, 0);
    if (keys.has("sample_rows")) asked_sample_ = sample_ = keys.integer("sample_rows", 0, 0);
    if (distinct_ > 0 && sample_ > 0) {
        keys.fail("sample_rows", "give distinct_queries or sample_rows, not both; 0 turns either off");
    }
    if (distinct_ > 0 && description.files.has("q")) {
        keys.fail("distinct_queries",
                  "distinct_queries shapes generated queries, but q comes from a file; use sample_rows");
    }
    if (distinct_ > 0 && !position_matters.empty()) {
        keys.fail("distinct_queries",
                  "with {} equal queries have different answers, so distinct_queries saves nothing; use sample_rows",
                  position_matters);
    }
    if (sample_ >= length) sample_ = 0;
    set_pieces({});
}

QueryRows QueryRows::of_length(int64_t length) const {
    QueryRows other = *this;
    other.length_ = length;
    other.sample_ = asked_sample_ < length ? asked_sample_ : 0;
    other.set_pieces({});
    return other;
}

int64_t QueryRows::distinct_at(uint64_t seed, int64_t position) const {
    return Random(seed, 0, "distinct").bits(position) % distinct_;
}

void QueryRows::set_pieces(std::vector<int64_t> starts, const std::vector<int64_t>& seams, std::vector<Range> kinds) {
    starts.insert(starts.end(), {0, length_});
    std::sort(starts.begin(), starts.end());
    std::vector<int64_t> all = starts;
    all.insert(all.end(), seams.begin(), seams.end());
    const auto add_first_and_last_tile_edge = [&all](Range piece) {
        for (const int64_t tile : {64, 128}) {
            if (piece.size() <= tile) continue;
            all.insert(all.end(), {piece.begin + tile, piece.begin + (piece.size() - 1) / tile * tile});
        }
    };
    add_first_and_last_tile_edge({0, length_});
    for (size_t i = 1; i < starts.size(); ++i) add_first_and_last_tile_edge({starts[i - 1], starts[i]});
    std::set<int64_t> edges;
    for (const int64_t boundary : all) {
        for (const int64_t row : {boundary - 1, boundary}) {
            if (Range{0, length_}.holds(row)) edges.insert(row);
        }
    }
    edges_.assign(edges.begin(), edges.end());
    kinds_ = std::move(kinds);
}

int64_t QueryRows::golden_rows() const {
    if (all()) return length_;
    if (sample_ > 0) return std::max(sample_, std::ssize(edges_));
    int64_t rows = distinct_;
    for (const Range& kind : kinds_) rows += std::min(distinct_, kind.size());
    return std::min(rows, length_);
}

ChosenRows QueryRows::choose(uint64_t seed, const std::vector<int64_t>& also, const std::vector<bool>& idle) const {
    if (all()) return ChosenRows::all_of(length_);
    ChosenRows chosen{.row_of = std::vector<int64_t>(length_, -1)};
    if (distinct_ > 0) {
        std::map<std::pair<int64_t, int64_t>, int64_t> rows;
        for (int64_t query = 0; query < length_; ++query) {
            const auto kind =
                std::find_if(kinds_.begin(), kinds_.end(), [query](const Range& each) { return each.holds(query); });
            const auto [entry, is_new] =
                rows.try_emplace({kind - kinds_.begin(), distinct_at(seed, query)}, std::ssize(rows));
            if (is_new) chosen.queries.push_back(query);
            chosen.row_of[query] = entry->second;
        }
        return chosen;
    }
    std::set<int64_t> sample(edges_.begin(), edges_.end());
    const Random random(seed, 0, "sample");
    const auto is_idle = [&](int64_t row) { return !idle.empty() && idle[row]; };
    const int64_t busy = length_ - std::ranges::count(idle, true);
    if (busy > 0) std::erase_if(sample, is_idle);
    sample.insert(also.begin(), also.end());
    for (int64_t draw = 0; std::ssize(sample) < std::min(sample_, busy); ++draw) {
        if (const int64_t row = random.bits(draw) % length_; !is_idle(row)) sample.insert(row);
    }
    chosen.queries.assign(sample.begin(), sample.end());
    for (int64_t row = 0; row < std::ssize(chosen.queries); ++row) chosen.row_of[chosen.queries[row]] = row;
    return chosen;
}

void generate_by_token(const Generator& generate, const Draw& draw, std::span<double> values, int64_t token_length,
                       const std::function<Draw(int64_t token)>& source) {
    for (int64_t done = 0, count = 0; done < std::ssize(values); done += count) {
        const int64_t at = draw.offset + done;
        count = std::min(std::ssize(values) - done, token_length - at % token_length);
        Draw from = source(at / token_length);
        from.offset = from.offset * token_length + at % token_length;
        generate(from, values.subspan(done, count));
    }
}

}  // namespace rankcheck
