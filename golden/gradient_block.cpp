#include "golden/gradient_block.h"

#include "core/progress.h"

namespace rankcheck::golden {
namespace {

// Below this share of the hard bound, the one-sided errors are estimated from that and get no product of their own.
constexpr double kLeastLeanShare = 1.0 / 16;

float raised(double value, float least) {
    return value > 0 ? std::max(static_cast<float>(value), least) : 0;
}

}  // namespace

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
        if (head.facts[row].keys.size() == 0) continue;
        bias.assign(keys.size(), 0);
        head.problem.bias(head.batch, head.query_of(row), head.head_of(row), keys.begin, bias);
        for (int64_t j = 0; j < (of_queries_ ? columns() : count()); ++j) {
            const int64_t key = of_queries_ ? other(j) : own_[j];
            (of_queries_ ? bias_[i][j] : bias_[j][i]) = keys.holds(key) ? bias[key - keys.begin] : 0;
        }
    }
}

// In a line of a key, each score is less its query's lse.
void GradientBlock::make_scores(int64_t line) {
    const std::span<double> scores = p_[line];
    const double cap = problem_.softcap;
    const bool biased = static_cast<bool>(head_->problem.bias);
    for (int64_t column = 0; column < columns(); ++column) {
        const QueryFacts& query = head_->facts[of_queries_ ? own_[line] : other(column)];
        if (!query.keys.holds(of_queries_ ? other(column) : own_[line])) {
            scores[column] = -HUGE_VAL;
            continue;
        }
        double score = scores[column] * problem_.scale;
        if (cap > 0) score = cap * (tanh_[line][column] = std::tanh(score / cap));
        if (biased) score += bias_[line][column];
        scores[column] = of_queries_ ? score : score - query.lse;
    }
}

void GradientBlock::normalise(int64_t line, QueryFacts& query) {
    const std::span<double> p = p_[line];
    const auto largest = std::ranges::max_element(p);
    if (largest == p.end() || *largest == -HUGE_VAL) {
        query.keys = {};
        std::ranges::fill(p, -0.0);
        return;
    }
    // D is taken relative to one key's dP, so that it is exact where all of them are equal.
    const double anchor = dp_[line][largest - p.begin()];
    const double sink = problem_.sinks.empty() ? -HUGE_VAL : problem_.sinks[head_->head_of(own_[line])];
    const double top = std::max(*largest, sink);
    exponentiate(p, top);
    double sum = std::exp(sink - top);
    double beside_anchor = -sum * anchor;
    const double* dp = dp_[line].data();
#pragma omp simd reduction(+ : sum, beside_anchor)
    for (size_t j = 0; j < p.size(); ++j) {
        sum += p[j];
        beside_anchor += p[j] * (dp[j] - anchor);
    }
    const double inverse = 1 / sum;
    for (double& weight : p) weight *= inverse;
    query.lse = top + std::log(sum);
    query.delta = anchor + beside_anchor * inverse;
}

template <class Visit>
void GradientBlock::for_each_pair(int64_t line, const Visit& visit) const {
    const GradientHead& head = *head_;
    const double* p = p_[line].data();
    const double* dp = dp_[line].data();
    const double* tanh = problem_.softcap > 0 ? tanh_[line].data() : nullptr;
    const double* bias = head.problem.bias && columns() > 0 ? bias_[line].data() : nullptr;
    const int64_t own = own_[line];
    int64_t column = 0;
    for (const int64_t first : panels_) {
        for (int64_t index = first; index < first + kPanel; ++index, ++column) {
            if (std::signbit(p[column])) continue;
            const int64_t key = of_queries_ ? index : own;
            visit(column, index,
                  Pair{head.facts[of_queries_ ? own : index], head.k.norms[key], head.v.norms[key], p[column],
                       dp[column], tanh != nullptr ? tanh[column] : 0, bias != nullptr ? bias[column] : 0});
        }
    }
}

void GradientBlock::find_crowds(std::span<const double> weights, int64_t line) {
    constexpr double kLeastSize = 0x1p-24;  // beside the largest; a smaller weight counts as alone in its bin
    const double* p = p_[line].data();
    double largest = 0;
#pragma omp simd reduction(max : largest)
    for (size_t j = 0; j < weights.size(); ++j) largest = std::max(largest, std::abs(weights[j]));
    multiplicity_.assign(weights.size(), 1);
    if (!(largest > DBL_MIN)) return;
    // A power of two keeps each weight's place between two steps, and this one keeps it normal in fp16.
    const double gain = std::ldexp(1.0, 14 - std::ilogb(largest));
    sizes_.resize(weights.size());
#pragma omp simd
    for (size_t j = 0; j < weights.size(); ++j) {
        const double size = std::abs(weights[j]);
        sizes_[j] = static_cast<float>(size > kLeastSize * largest ? std::copysign(size * gain, p[j]) : -1);
    }
    crowds_.count_in_table(Binning(errors_.binned()), sizes_, 1, multiplicity_);
    for (float& each : multiplicity_) each = std::abs(each);
    static_assert(CrowdCounter::kHidden == -1);
}

void GradientBlock::judge_forward(int64_t line, QueryFacts& query) {
    find_crowds(p_[line], line);
    ForwardTotals totals;
    for_each_pair(line, [&](int64_t column, int64_t, const Pair& pair) {
        errors_.add_forward(pair, multiplicity_[column], totals);
    });
    errors_.finish_forward(totals, operands_[line], exact_, line, query);
    lines_[line].totals = {.squared_size = totals.squared_weights,
                           .crowded_squared_size = totals.crowded_squared_weights};
}

void GradientBlock::take_queries(GradientHead& head, std::span<const int64_t> rows) {
    std::tie(head_, of_queries_, own_) = std::tuple(&head, true, rows);
    std::vector<Range> spans;
    for (const int64_t row : rows) spans.push_back(head.facts[row].keys);
    std::ranges::sort(spans, {}, &Range::begin);
    panels_.clear();
    for (const Range& span : spans) {
        const int64_t next = std::max(span.begin / kPanel * kPanel, panels_.empty() ? 0 : panels_.back() + kPanel);
        for (int64_t first = next; span.size() > 0 && first < span.end; first += kPanel) panels_.push_back(first);
    }
    multiply(head.q, head.k, p_);
    multiply(head.dout, head.v, dp_);
    read_bias();
    for (int64_t line = 0; line < count(); ++line) {
        make_scores(line);
        normalise(line, head.facts[rows[line]]);
    }
    weighted_sums(p_, head.v, panels_, exact_);
    lines_.resize(count());
    for (int64_t line = 0; line < count(); ++line) judge_forward(line, head.facts[rows[line]]);
}

void GradientBlock::take_keys(const GradientHead& head, std::span<const int64_t> keys) {
    std::tie(head_, of_queries_, own_) = std::tuple(&head, false, keys);
    const auto [least, most] = std::ranges::minmax(keys);
    const auto may_see = [least = least, most = most](const QueryFacts& query) {
        return query.keys.size() > 0 && query.keys.begin <= most && query.keys.end > least;
    };
    panels_.clear();
    for (int64_t first = 0; first < head.q.rows; first += kPanel) {
        if (std::ranges::any_of(std::span(head.facts).subspan(first, kPanel), may_see)) panels_.push_back(first);
    }
    multiply(head.k, head.q, p_);
    multiply(head.v, head.dout, dp_);
    read_bias();
    for (int64_t line = 0; line < count(); ++line) {
        make_scores(line);
        exponentiate(p_[line], 0);
    }
    lines_.resize(count());
}

template <GradientBlock::Gradient kGradient>
void GradientBlock::weigh_errors(int64_t line, const PackedRows& x) {
    find_crowds(kGradient == Gradient::Dv ? p_[line] : ds_[line], line);
    terms_.assign(columns(), {});
    LineTotals totals;
    Range seen{INT64_MAX, 0};
    for_each_pair(line, [&](int64_t column, int64_t index, const Pair& pair) {
        const float alike = multiplicity_[column];
        const WeightError error = kGradient == Gradient::Dv
                                      ? errors_.of_probability(pair, alike)
                                      : errors_.of_score_gradient(pair, alike, kGradient == Gradient::Dq);
        if (x.norms[index] == 0) return;
        totals.add(error, x.norms[index], alike == kCrowded);
        if (error.size > 0) totals.gain = std::max(totals.gain, pair.query.lse_likely);
        seen = {std::min(seen.begin, index), index + 1};
        terms_[column] = {error.size, error.worst, error.variance, error.lean,
                          pair.p * pair.slope() * (kGradient == Gradient::Dq ? 1 : pair.query.shift_if_exact)};
    });
    GradientLine& own = lines_[line] = {.totals = totals,
                                        .scale = kGradient == Gradient::Dv ? 1 : problem_.scale,
                                        .likeness = x.likeness,
                                        .heads = of_queries_ ? 1 : head_->heads.size(),
                                        .length = of_queries_ ? problem_.kv_len : problem_.q_len,
                                        .extent = totals.terms > 0 ? seen.size() : 0};
    const double added = sum_worst(problem_.arithmetic, own);
    own.totals.worst += added * (totals.size + totals.worst);
    const double inverse = totals.largest_worst > DBL_MIN ? 1 / totals.largest_worst : 0;
    const double shift_gain = kGradient == Gradient::Dq ? 1 : inverse;
    const std::array to = {worst_[line].data(), variance_[line].data(), lean_[line].data(), shifted_[line].data()};
    for (int64_t j = 0; j < columns(); ++j) {
        const Terms& term = terms_[j];
        to[0][j] = raised((term.worst + added * (term.size + term.worst)) * inverse, kLeastMagnitude);
        to[1][j] = raised(term.variance * inverse * inverse, kLeastMagnitude * kLeastMagnitude);
        to[2][j] = raised(term.lean * inverse, kLeastMagnitude);
        const double shifted = term.shifted * shift_gain;
        to[3][j] = std::abs(shifted) > kLeastMagnitude * kLeastMagnitude ? static_cast<float>(shifted) : 0;
    }
}

template <GradientBlock::Gradient kGradient>
void GradientBlock::give(const PackedRows& x, const ResultsOf& results) {
    ds_.shape(count(), columns());
    for (BlockMatrix<float>* each : {&worst_, &variance_, &lean_, &shifted_}) each->shape(count(), columns());
    for (int64_t line = 0; line < count(); ++line) {
        const std::span<double> ds = ds_[line];
        if (kGradient != Gradient::Dv) {
            std::ranges::fill(ds, 0);
            for_each_pair(line, [&](int64_t column, int64_t, const Pair& pair) { ds[column] = pair.ds(); });
        }
        weigh_errors<kGradient>(line, x);
    }
    const auto leans = [](const GradientLine& line) { return line.totals.lean > kLeastLeanShare * line.totals.worst; };
    weighted_sums(kGradient == Gradient::Dv ? p_ : ds_, x, panels_, exact_);
    weighted_sums(worst_, x, Form::Magnitudes, panels_, worst_sums_);
    weighted_sums(variance_, x, Form::Squares, panels_, variance_sums_);
    if (std::ranges::any_of(lines_, leans)) weighted_sums(lean_, x, Form::Magnitudes, panels_, lean_sums_);
    if (kGradient != Gradient::Dv) weighted_sums(shifted_, x, Form::Values, panels_, shifted_sums_);
    progress::tick();

    std::vector<GradientSums> sums(x.dim);
    for (int64_t line = 0; line < count(); ++line) {
        const LineTotals& totals = lines_[line].totals;
        const double unit = totals.largest_worst * x.unit;
        const double lean_share = totals.worst > 0 ? 2 * totals.lean / totals.worst : 0;
        for (int64_t d = 0; d < x.dim; ++d) {
            GradientSums& own =
                sums[d] = {.golden = exact_.at(line, d),
                           .range = exact_.range(line, d),
                           // The factor is for the roundings of this very sum.
                           .worst = worst_sums_.at(line, d) * unit * (1 + (totals.terms + 4) * kFp32Roundoff),
                           .variance = variance_sums_.at(line, d) * unit * unit};
            own.lean = leans(lines_[line]) ? lean_sums_.at(line, d) * unit : lean_share * own.worst;
            if (kGradient == Gradient::Dk) own.lean += std::abs(shifted_sums_.at(line, d)) * unit;
            if (kGradient != Gradient::Dq) continue;
            const QueryFacts& query = head_->facts[own_[line]];
            const double mean_key = std::abs(shifted_sums_.at(line, d)) * x.unit;
            own.lean += (query.shift_lean + std::abs(query.shift_if_exact)) * mean_key;
            own.shift_variance = query.shift_variance * mean_key * mean_key;
        }
        finish_gradient(problem_.arithmetic, lines_[line], sums, results(line));
    }
}

void GradientBlock::give_dq(const ResultsOf& results) {
    give<Gradient::Dq>(head_->k, results);
}

void GradientBlock::give_dk(const ResultsOf& results) {
    give<Gradient::Dk>(head_->q, results);
}

void GradientBlock::give_dv(const ResultsOf& results) {
    give<Gradient::Dv>(head_->dout, results);
}

}  // namespace rankcheck::golden
