// Which tokens each rank of a ring holds.
//
// The ring has places. With a Ulysses degree U, a place is U consecutive ranks, which share out its heads.
#pragma once

#include "ops/ulysses.h"

namespace rankcheck {

// The tokens first, first + stride, and so on.
struct TokenRun {
    int64_t first;
    int64_t stride;
    Range rows;  // among those of its place
};

class RingLayout {
  public:
    explicit RingLayout(const Description& description);

    static std::vector<KeyHelp> keys();

    int64_t total() const { return total_; }
    int degree() const { return degree_; }
    int places() const { return places_; }
    int place_of(int rank) const { return rank / degree_; }
    int first_rank_of(int place) const { return place * degree_; }

    // A place's rows are its tokens in their order.
    int64_t length(int place) const { return runs(place).back().rows.end; }
    int64_t longest() const { return longest_; }
    std::vector<TokenRun> runs(int place) const;
    int64_t token_at(int place, int64_t row) const;

    // A rank's own rows are these rows of its place, end to end. Every rank has as many pieces.
    const std::vector<Range>& pieces(int rank) const { return pieces_[rank]; }
    int64_t rows(int rank) const;
    int64_t row_in_place(int rank, int64_t row) const;
    int64_t token_of(int rank, int64_t row) const { return token_at(place_of(rank), row_in_place(rank, row)); }

    // The rank's rows that do not follow the token before them, its first left out.
    std::vector<int64_t> seams(int rank) const;

    struct Holder {
        int rank;
        int64_t row;
    };
    Holder holder_of(int64_t token) const;

  private:
    enum class Order { Contiguous, Zigzag, Striped, TransformerEngine };

    void require_whole_chunks(const Keys& keys) const;
    void cut(const Shards& shards, bool lengths_are_given);
    void require_lengths(const Description& description, const Shards& shards) const;

    Order order_;
    int degree_;
    int places_;
    int64_t total_ = 0;
    int64_t longest_ = 0;
    std::vector<int64_t> starts_;  // of the places, if they are contiguous
    std::vector<std::vector<Range>> pieces_;
};

}  // namespace rankcheck
