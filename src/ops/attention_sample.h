// The RowSample of the attention operators.
#pragma once

#include <memory>

#include "golden/attention_row.h"
#include "ops/row_sample.h"

namespace rankcheck {

// What a kernel with some mistake gives for a sample's rows.
struct OtherAnswer {
    std::string mistake;
    std::vector<double> out;
};

struct AttentionView {
    golden::AttentionProblem problem;
    std::function<golden::RowPlace(int64_t row)> place;  // of a row of the output
    std::function<Range(int64_t query)> realigned_span;  // optional: its keys under the other alignment
    bool top_left = false;
    int64_t chunk = 0;
    std::string bias_name = "the mask";
    bool only_alibi = false;                                                                // is in the bias
    int64_t page_size = 0;                                                                  // 0 without pages
    std::function<std::vector<OtherAnswer>(std::span<const double> actual)> other_answers;  // optional
};

std::unique_ptr<RowSample> sample_attention(AttentionView view, std::span<const int64_t> rows);

// One row, with all that a mistake could change.
struct SampledRow {
    const golden::KvHead* kv;
    std::vector<double> products;  // q . k for every key, seen or not
    std::vector<double> bias;
    Range span;
    Range realigned_span;
    double sink;  // -infinity for none
};

RowSample::Mistake likeliest_attention_mistake(const AttentionView& view, const std::vector<SampledRow>& rows,
                                               const std::vector<OtherAnswer>& others, const Expectation& golden,
                                               std::span<const double> actual);

}  // namespace rankcheck
