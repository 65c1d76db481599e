#include "golden/gradient_block.h"

#include "core/progress.h"

namespace rankcheck::golden {

void GradientBlock::multiply(const PackedRows& own, const PackedRows& others, BlockMatrix<double>& products) {
    operands_.shape(count(), own.dim);
    for (int64_t line = 0; line < count(); ++line) {
        for (int64_t d = 0; d < own.dim; ++d) operands_[line][d] = own.at(own_[line], d);
    }
    dot_products(operands_, others, panels_, products);
    progress::tick();
}

void GradientBlock::read_bias() {
    const GradientHead& head = *head_;
    if (problem_.softcap > 0) tanh_.shape(count(), columns());
    if (!head.problem.bias || columns() == 0) return;
    bias_.shape(count(), columns());
    const auto [least, most] = std::ranges::minmax(own_);
    const Range keys = of_queries_ ? Range{panels_.front(), std::min(panels_.back() + kPanel, problem_.kv_len)}
                                   : Range{least, most + 1};
    std::vector<double> bias;
    for (int64_t i = 0; i < (of_queries_ ? count() : columns()); ++i) {
        const int64_t row = of_queries_ ? own_[i] : other(i);
        if (head.facts[row].keys().size() == 0) continue;
        bias.assign(keys.size(), 0);
        head.problem.bias(head.batch, head.query_of(row), head.head_of(row), keys.begin, bias);
        for (int64_t j = 0; j < (of_queries_ ? columns() : count()); ++j) {
            const int64_t key = of_queries_ ? other(j) : own_[j];
            (of_queries_ ? bias_[i][j] : bias_[j][i]) = keys.holds(key) ? bias[key - keys.begin] : 0;
        }
    }
}

WeightLine GradientBlock::line_at(int64_t line) {
    const GradientHead& head = *head_;
    return {.steps = steps_,
            .panels = panels_,
            .query = of_queries_ ? &head.facts[own_[line]] : nullptr,
            .queries = head.columns,
            .key = own_[line],
            .k_norms = head.k.norms,
            .v_norms = head.v.norms,
            .p = p_[line],
            .dp = dp_[line],
            .tanh = problem_.softcap > 0 ? tanh_[line] : std::span<double>(),
            .bias = head.problem.bias && columns() > 0 ? bias_[line] : std::span<double>()};
}

void GradientBlock::make_weights(int64_t line, QueryFacts* query) {
    if (problem_.softcap > 0) {
        std::ranges::transform(p_[line], tanh_[line].begin(),
                               [&](double dot) { return std::tanh(dot * problem_.scale / problem_.softcap); });
    }
    const bool sinks = of_queries_ && !problem_.sinks.empty();
    make_probabilities(line_at(line), problem_, sinks ? problem_.sinks[head_->head_of(own_[line])] : -HUGE_VAL, query);
}

void GradientBlock::find_crowds(std::span<const double> weights) {
    multiplicity_.assign(weights.size(), 1);
    sizes_.resize(weights.size());
    if (sizes_to_count(weights, sizes_)) crowds_.count_in_table(Binning(steps_.binned()), sizes_, 1, multiplicity_);
}

void GradientBlock::judge_forward(int64_t line, QueryFacts& query) {
    find_crowds(p_[line]);
    const ForwardTotals totals = forward_totals(line_at(line), multiplicity_);
    finish_forward(problem_, totals, operands_[line], exact_, line, query);
    lines_[line].totals = {.squared_size = totals.squared_weights,
                           .crowded_squared_size = totals.crowded_squared_weights};
}

void GradientBlock::take_queries(GradientHead& head, std::span<const int64_t> rows) {
    std::tie(head_, of_queries_, own_) = std::tuple(&head, true, rows);
    std::vector<Range> spans;
    for (const int64_t row : rows) spans.push_back(head.facts[row].keys());
    std::ranges::sort(spans, {}, &Range::begin);
    panels_.clear();
    for (const Range& span : spans) {
        const int64_t next = std::max(span.begin / kPanel * kPanel, panels_.empty() ? 0 : panels_.back() + kPanel);
        for (int64_t first = next; span.size() > 0 && first < span.end; first += kPanel) panels_.push_back(first);
    }
    multiply(head.q, head.k, p_);
    multiply(head.dout, head.v, dp_);
    read_bias();
    for (int64_t line = 0; line < count(); ++line) make_weights(line, &head.facts[rows[line]]);
    weighted_sums(p_, head.v, panels_, exact_);
    lines_.resize(count());
    for (int64_t line = 0; line < count(); ++line) judge_forward(line, head.facts[rows[line]]);
}

void GradientBlock::take_keys(const GradientHead& head, std::span<const int64_t> keys) {
    std::tie(head_, of_queries_, own_) = std::tuple(&head, false, keys);
    const auto [least, most] = std::ranges::minmax(keys);
    const auto may_see = [least = least, most = most](const QueryFacts& query) {
        const Range seen = query.keys();
        return seen.size() > 0 && seen.begin <= most && seen.end > least;
    };
    panels_.clear();
    for (int64_t first = 0; first < head.q.rows; first += kPanel) {
        if (std::ranges::any_of(std::span(head.facts).subspan(first, kPanel), may_see)) panels_.push_back(first);
    }
    multiply(head.k, head.q, p_);
    multiply(head.v, head.dout, dp_);
    read_bias();
    for (int64_t line = 0; line < count(); ++line) make_weights(line, nullptr);
    lines_.resize(count());
}

void GradientBlock::weigh(int64_t line, Gradient gradient, const PackedRows& x) {
    const WeightLine weights = line_at(line);
    if (gradient != Gradient::Dv) make_score_gradients(weights, ds_[line]);
    find_crowds(gradient == Gradient::Dv ? p_[line] : ds_[line]);
    GradientLine& own = lines_[line] = {.totals = weigh_errors(weights, gradient, multiplicity_, x.norms, errors_),
                                        .scale = gradient == Gradient::Dv ? 1 : problem_.scale,
                                        .likeness = x.likeness,
                                        .heads = of_queries_ ? 1 : head_->heads.size(),
                                        .length = of_queries_ ? problem_.kv_len : problem_.q_len};
    const double added = sum_worst(problem_.arithmetic, own);
    own.totals.worst += added * (own.totals.size + own.totals.worst);
    scale_errors(errors_, gradient, own.totals.largest_worst, added,
                 {worst_[line].data(), variance_[line].data(), lean_[line].data(), shifted_[line].data()});
}

void GradientBlock::give(Gradient gradient, const PackedRows& x, const ResultsOf& results) {
    ds_.shape(count(), columns());
    for (BlockMatrix<float>* each : {&worst_, &variance_, &lean_, &shifted_}) each->shape(count(), columns());
    for (int64_t line = 0; line < count(); ++line) weigh(line, gradient, x);
    weighted_sums(gradient == Gradient::Dv ? p_ : ds_, x, panels_, exact_);
    weighted_sums(worst_, x, Form::Magnitudes, panels_, worst_sums_);
    weighted_sums(variance_, x, Form::Squares, panels_, variance_sums_);
    weighted_sums(lean_, x, Form::Magnitudes, panels_, lean_sums_);
    if (gradient != Gradient::Dv) weighted_sums(shifted_, x, Form::Values, panels_, shifted_sums_);
    progress::tick();

    std::vector<GradientSums> sums(x.dim);
    for (int64_t line = 0; line < count(); ++line) {
        const LineTotals& totals = lines_[line].totals;
        const double unit = totals.largest_worst * x.unit;
        for (int64_t d = 0; d < x.dim; ++d) {
            GradientSums& own =
                sums[d] = {.golden = exact_.at(line, d),
                           .range = exact_.range(line, d),
                           // The factor is for the roundings of this very sum.
                           .worst = worst_sums_.at(line, d) * unit * (1 + (totals.terms + 4) * kFp32Roundoff),
                           .variance = variance_sums_.at(line, d) * unit * unit,
                           .lean = lean_sums_.at(line, d) * unit};
            if (gradient == Gradient::Dk) own.lean += std::abs(shifted_sums_.at(line, d)) * unit;
            if (gradient != Gradient::Dq) continue;
            const QueryFacts& query = head_->facts[own_[line]];
            const double mean_key = std::abs(shifted_sums_.at(line, d)) * x.unit;
            own.lean += (query.shift_lean + std::abs(query.shift_if_exact)) * mean_key;
            own.shift_variance = query.shift_variance * mean_key * mean_key;
        }
        finish_gradient(problem_.arithmetic, lines_[line], sums, results(line));
    }
}

void GradientBlock::give_dq(const ResultsOf& results) {
    give(Gradient::Dq, head_->k, results);
}

void GradientBlock::give_dk(const ResultsOf& results) {
    give(Gradient::Dk, head_->q, results);
}

void GradientBlock::give_dv(const ResultsOf& results) {
    give(Gradient::Dv, head_->dout, results);
}

}  // namespace rankcheck::golden
