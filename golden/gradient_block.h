// A few lines of the gradients: some queries against their keys, or some keys against their queries.
#pragma once

#include "golden/crowding.h"
#include "golden/gradient_weights.h"
#include "golden/gradients.h"

namespace rankcheck::golden {

// One KV head, and the query heads that read it. Its rows are numbered by head, and then by query.
struct GradientHead {
    const GradientProblem& problem;
    int64_t batch;
    Range heads;
    PackedRows q;
    PackedRows dout;
    PackedRows k;
    PackedRows v;
    std::vector<QueryFacts> facts;  // for each of q's rows, padding included
    QueryColumns columns;           // the same, once all are known

    int64_t query_of(int64_t row) const { return row % problem.forward.q_len; }
    int64_t head_of(int64_t row) const { return heads.begin + row / problem.forward.q_len; }
};

// One thread's block. It keeps its memory from one use to the next.
class GradientBlock {
  public:
    explicit GradientBlock(const GradientProblem& problem) : problem_(problem.forward), steps_(problem.forward) {}

    // Runs the forward pass of these rows, and fills their facts.
    void take_queries(GradientHead& head, std::span<const int64_t> rows);
    // Needs the facts of every row that sees one of them.
    void take_keys(const GradientHead& head, std::span<const int64_t> keys);

    // Each gives one gradient of the lines that were taken.
    using ResultsOf = std::function<GradientResults(int64_t line)>;
    void give_dq(const ResultsOf& results);
    void give_dk(const ResultsOf& results);
    void give_dv(const ResultsOf& results);

    // How much of a line's weight was in crowds, in the last of these five calls but take_keys.
    double crowded_share(int64_t line) const { return lines_[line].totals.crowded_share(); }

  private:
    int64_t count() const { return std::ssize(own_); }
    int64_t columns() const { return std::ssize(panels_) * kPanel; }
    int64_t other(int64_t column) const { return panels_[column / kPanel] + column % kPanel; }

    void multiply(const PackedRows& own, const PackedRows& others, BlockMatrix<double>& products);
    void read_bias();
    WeightLine line_at(int64_t line);
    void make_weights(int64_t line, QueryFacts* query);
    void judge_forward(int64_t line, QueryFacts& query);
    void find_crowds(std::span<const double> weights);
    void weigh(int64_t line, Gradient gradient, const PackedRows& x);
    void give(Gradient gradient, const PackedRows& x, const ResultsOf& results);

    const AttentionProblem& problem_;
    WeightSteps steps_;
    const GradientHead* head_ = nullptr;
    bool of_queries_ = true;
    std::span<const int64_t> own_;  // the row or key of each line
    std::vector<int64_t> panels_;

    BlockMatrix<double> operands_;
    BlockMatrix<double> p_;  // -0 for a hidden pair
    BlockMatrix<double> dp_;
    BlockMatrix<double> ds_;
    BlockMatrix<double> tanh_;  // only under a soft cap
    BlockMatrix<double> bias_;  // only with a bias

    // The error terms of the weights, over their line's largest_worst.
    BlockMatrix<float> worst_;
    BlockMatrix<float> variance_;
    BlockMatrix<float> lean_;
    BlockMatrix<float> shifted_;  // what the shift of D acts on
    std::vector<GradientLine> lines_;

    ExactSums exact_;
    BlockSums<float> worst_sums_;
    BlockSums<float> variance_sums_;
    BlockSums<float> lean_sums_;
    BlockSums<float> shifted_sums_;

    // Of one line.
    CrowdCounter crowds_;
    std::vector<float> sizes_;
    std::vector<float> multiplicity_;
    WeightErrors errors_;
};

}  // namespace rankcheck::golden
