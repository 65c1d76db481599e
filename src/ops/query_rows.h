// The keys `distinct_queries` and `sample_rows`, which let a large attention case be judged by few golden rows.
#pragma once

#include <functional>

#include "ops/operator.h"

namespace rankcheck {

// The queries that get a golden row, and for each query the row that it is held to, or -1.
struct ChosenRows {
    std::vector<int64_t> queries;
    std::vector<int64_t> row_of;

    static ChosenRows all_of(int64_t length);

    // Turns a golden of `queries`, [batch, queries, heads, head_dim], into one of the whole output.
    void spread_over_queries(Expectation& golden) const;
};

class QueryRows {
  public:
    // `position_matters` names a key under which two equal queries may see different keys, or is empty.
    QueryRows(const Description& description, int64_t length, std::string_view position_matters);

    static const std::vector<KeyHelp>& keys();
    static KeyHelp sample_key();

    // The same keys for so many other rows, such as one rank's, or the keys of a gradient.
    QueryRows of_length(int64_t length) const;

    bool all() const { return distinct_ == 0 && sample_ == 0; }
    int64_t distinct() const { return distinct_; }

    // Which of the distinct rows stands at a position.
    int64_t distinct_at(uint64_t seed, int64_t position) const;

    // A sample holds the rows on both sides of each of these. A kernel's tiles begin anew at each of `starts`, but not
    // at `seams`. Queries in different `kinds`, which are ranges of positions, are never held to one row.
    void set_pieces(std::vector<int64_t> starts, const std::vector<int64_t>& seams = {}, std::vector<Range> kinds = {});

    // At most.
    int64_t golden_rows() const;

    // A sample also holds the rows in `also`, and draws none that is `idle`.
    ChosenRows choose(uint64_t seed, const std::vector<int64_t>& also = {}, const std::vector<bool>& idle = {}) const;

  private:
    int64_t length_;
    int64_t distinct_ = 0;
    int64_t asked_sample_ = 0;
    int64_t sample_ = 0;  // 0 where that would be all rows
    std::vector<int64_t> edges_;
    std::vector<Range> kinds_;
};

// Fills `values` a token at a time. `source` says where a token comes from, with an offset that counts tokens.
void generate_by_token(const Generator& generate, const Draw& draw, std::span<double> values, int64_t token_length,
                       const std::function<Draw(int64_t token)>& source);

}  // namespace rankcheck
