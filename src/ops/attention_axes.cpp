#include "ops/attention_axes.h"

#include "ops/query_rows.h"

namespace rankcheck {
namespace {

// Where a row of [batch, heads, tokens] stands in [batch, tokens, heads].
int64_t row_by_token(const Shape& by_head, int64_t row) {
    return (row / by_head[2] / by_head[1] * by_head[2] + row % by_head[2]) * by_head[1] + row / by_head[2] % by_head[1];
}

}  // namespace

AttentionAxes::AttentionAxes(Keys& keys)
    : heads_first_(keys.has("axes") && keys.choice("axes", {"blhd", "bhsd"}) == 1) {}

Names AttentionAxes::names() const {
    return heads_first_ ? Names{"batch", "heads", "tokens", "head_dim"} : Names{"batch", "tokens", "heads", "head_dim"};
}

void AttentionAxes::arrange(InputSpec& input) const {
    if (!heads_first_) return;
    std::swap(input.shape[1], input.shape[2]);
    input.generate = [generate = input.generate, shape = input.shape](const Draw& draw, std::span<double> values) {
        generate_by_token(generate, draw, values, shape[3], [&](int64_t row) {
            return Draw{draw.seed, draw.rank, draw.first_rank, row_by_token(shape, row)};
        });
    };
}

void AttentionAxes::arrange(Expectation& golden) const {
    if (!heads_first_) return;
    golden.map_single_rows();
    std::swap(golden.shape[1], golden.shape[2]);
    std::swap(golden.axes[1], golden.axes[2]);
    const std::vector<int64_t> by_token = golden.row_of;
    for (int64_t row = 0; row < std::ssize(by_token); ++row) {
        golden.row_of[row] = by_token[row_by_token(golden.shape, row)];
    }
}

kernels::HeadStrides AttentionAxes::strides(const Shape& shape) const {
    const int64_t outer = shape[2] * shape[3];
    return {shape[1] * outer, heads_first_ ? shape[3] : outer, heads_first_ ? outer : shape[3]};
}

golden::RowPlace AttentionAxes::place(const Shape& shape, int64_t row) const {
    const Shape at = coordinates({shape[0], shape[1], shape[2]}, row);
    return {at[0], at[token_axis()], at[3 - token_axis()]};
}

}  // namespace rankcheck
