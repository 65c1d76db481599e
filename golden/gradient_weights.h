// The weights of one line of the gradients, and the error of each. The work for each pair of a query and a key is here.
#pragma once

#include "golden/gradient_errors.h"

namespace rankcheck::golden {

enum class Gradient { Dq, Dk, Dv };

// Each fact of all of a KV head's queries, side by side.
using QueryColumns = QueryFactsOf<std::vector<double>>;
QueryColumns in_columns(std::span<const QueryFacts> facts);

// One query against keys, or one key against queries. Its spans have a value for each column of the block.
struct WeightLine {
    const WeightSteps& steps;
    Panels panels;
    const QueryFacts* query;      // null in a line of a key
    const QueryColumns& queries;  // these two are read only in such a line
    int64_t key;
    std::span<const double> k_norms;  // by key
    std::span<const double> v_norms;
    std::span<double> p;  // -0 for a hidden pair
    std::span<const double> dp;
    std::span<const double> tanh;  // empty without a soft cap
    std::span<const double> bias;  // empty without a bias
};

// Takes p from the dot products, or from tanh under a cap, to the probabilities. A key's line needs its queries' lse.
// A query's line gives the query its lse and delta, or no keys if it sees none.
void make_probabilities(const WeightLine& line, const AttentionProblem& problem, double sink, QueryFacts* query);

void make_score_gradients(const WeightLine& line, std::span<double> ds);

// What CrowdCounter takes: the weights' sizes near the top of fp16's range, or -1 for one that counts as alone. Returns
// false if there is no weight.
bool sizes_to_count(std::span<const double> weights, std::span<float> sizes);

// Needs only the query's norms, lse and delta. `multiplicity` is a weight's among those of its line, with any sign.
ForwardTotals forward_totals(const WeightLine& line, std::span<const float> multiplicity);

// By column.
template <class Values>
struct ErrorTerms {
    Values worst;
    Values variance;
    Values lean;
    Values shifted;  // what the shift of D acts on
};

struct WeightErrors : ErrorTerms<std::vector<double>> {
    std::vector<double> size;
};

// `norms` are those of the rows that the line weighs.
LineTotals weigh_errors(const WeightLine& line, Gradient gradient, std::span<const float> multiplicity,
                        std::span<const double> norms, WeightErrors& errors);

// Gives the terms in fp32 and in units of `largest_worst`, but for dq's `shifted`. Adding loses `added` of each weight.
void scale_errors(const WeightErrors& errors, Gradient gradient, double largest_worst, double added,
                  const ErrorTerms<float*>& scaled);

}  // namespace rankcheck::golden
