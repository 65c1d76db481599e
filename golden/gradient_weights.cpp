#include "golden/gradient_weights.h"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "golden/gradient_weights.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "golden/weight_errors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rankcheck::golden::HWY_NAMESPACE::weights {

using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));
using Bits = int64_t __attribute__((vector_size(sizeof(Lanes))));

HWY_INLINE Lanes load(const double* from) {
    Lanes x;
    std::memcpy(&x, from, sizeof(x));
    return x;
}

HWY_INLINE Lanes load_size(const float* from) {
    Floats x;
    std::memcpy(&x, from, sizeof(x));
    return abs(__builtin_convertvector(x, Lanes));
}

HWY_INLINE void store(Lanes x, double* to) {
    std::memcpy(to, &x, sizeof(x));
}

HWY_INLINE void store(Lanes x, float* to) {
    const auto narrow = __builtin_convertvector(x, Floats);
    std::memcpy(to, &narrow, sizeof(narrow));
}

HWY_INLINE double sum_of(Lanes x) {
    double sum = 0;
    for (int64_t i = 0; i < kLanes; ++i) sum += x[i];
    return sum;
}

HWY_INLINE double largest_of(Lanes x) {
    double largest = x[0];
    for (int64_t i = 1; i < kLanes; ++i) largest = std::max(largest, x[i]);
    return largest;
}

HWY_INLINE Lanes counting_from(int64_t first) {
    constexpr std::array<double, 8> kSteps = {0, 1, 2, 3, 4, 5, 6, 7};
    return static_cast<double>(first) + load(kSteps.data());
}

// 1, or 0 for a hidden pair.
HWY_INLINE Lanes seen(Lanes p) {
    return __builtin_bit_cast(Bits, p) < 0 ? Lanes{} : all(1);
}

// Calls visit(column, row of the other side, pair) for each kLanes columns of a line, hidden or not.
template <bool kOfQuery, class Visit>
HWY_INLINE void for_each_pair(const WeightLine& line, const Visit& visit) {
    constexpr auto kLaneFields = QueryFactsOf<Lanes>::fields();
    constexpr auto kOwnFields = QueryFacts::fields();
    constexpr auto kColumnFields = QueryColumns::fields();
    for (size_t column = 0; column < line.p.size(); column += kLanes) {
        const int64_t row = line.panels[column / kPanel] + static_cast<int64_t>(column % kPanel);
        Pair pair{.k_norm = kOfQuery ? load(&line.k_norms[row]) : all(line.k_norms[line.key]),
                  .v_norm = kOfQuery ? load(&line.v_norms[row]) : all(line.v_norms[line.key]),
                  .p = load(&line.p[column]),
                  .dp = load(&line.dp[column]),
                  .tanh = line.tanh.empty() ? Lanes{} : load(&line.tanh[column]),
                  .bias = line.bias.empty() ? Lanes{} : load(&line.bias[column])};
#pragma GCC unroll 16
        for (size_t i = 0; i < kLaneFields.size(); ++i) {
            pair.query.*kLaneFields[i] =
                kOfQuery ? all(line.query->*kOwnFields[i]) : load(&(line.queries.*kColumnFields[i])[row]);
        }
        visit(column, row, pair);
    }
}

// Returns the largest. In a line of a key, each score is less its query's lse.
template <bool kOfQuery>
double make_scores(const WeightLine& line, const AttentionProblem& problem) {
    Lanes top = all(-HUGE_VAL);
    for_each_pair<kOfQuery>(line, [&](size_t column, int64_t row, const Pair& pair) HWY_ATTR {
        const Lanes key = kOfQuery ? counting_from(row) : all(static_cast<double>(line.key));
        Lanes score = (line.tanh.empty() ? pair.p * problem.scale : pair.tanh * problem.softcap) + pair.bias;
        if (!kOfQuery) score -= pair.query.lse;
        score = min(key - pair.query.first_key, pair.query.end_key - 1.0 - key) < 0.0 ? all(-HUGE_VAL) : score;
        top = max(top, score);
        store(score, &line.p[column]);
    });
    return largest_of(top);
}

void normalise(const WeightLine& line, double largest, double sink, QueryFacts& query) {
    // D is taken relative to one key's dP, so that it is exact where all of them are equal.
    const double anchor = line.dp[std::ranges::find(line.p, largest) - line.p.begin()];
    const double top = std::max(largest, sink);
    exponentiate(line.p, top);
    Lanes weights{};
    Lanes beside_anchor{};
    for (size_t j = 0; j < line.p.size(); j += kLanes) {
        weights += load(&line.p[j]);
        beside_anchor += load(&line.p[j]) * (load(&line.dp[j]) - anchor);
    }
    const double of_sink = std::exp(sink - top);
    const double sum = of_sink + sum_of(weights);
    const double inverse = 1 / sum;
    for (size_t j = 0; j < line.p.size(); j += kLanes) store(load(&line.p[j]) * inverse, &line.p[j]);
    query.lse = top + std::log(sum);
    query.delta = anchor + (sum_of(beside_anchor) - of_sink * anchor) * inverse;
}

template <bool kOfQuery>
void score_gradients(const WeightLine& line, std::span<double> ds) {
    for_each_pair<kOfQuery>(line, [&](size_t column, int64_t, const Pair& pair)
                                      HWY_ATTR { store(pair.p == 0.0 ? Lanes{} : pair.ds(), &ds[column]); });
}

// Each lane's share of LineTotals.
struct LineSums {
    Lanes terms, crowded, gain, largest_worst, size, worst, squared_size, crowded_squared_size, variance, of_fp32,
        shared, squared_variance;

    HWY_INLINE void add(const WeightError& error, Lanes norm, Lanes multiplicity, Lanes lse_likely) {
        const Lanes weight = norm * norm;
        const Lanes term = norm > 0.0 ? all(1) : Lanes{};
        const Lanes in_crowd = multiplicity == 0.0 ? term : Lanes{};
        terms += term;
        crowded += in_crowd;
        gain = max(gain, error.size > 0.0 ? lse_likely : Lanes{});
        largest_worst = max(largest_worst, error.worst);
        size += error.size * norm;
        worst += error.worst * norm;
        squared_size += error.size * error.size * weight;
        crowded_squared_size += in_crowd * error.size * error.size * weight;
        variance += error.variance * weight;
        of_fp32 += error.of_fp32 * weight;
        shared += error.shared * weight;
        squared_variance += square(error.variance * weight);
    }

    HWY_INLINE LineTotals totals(int64_t extent) const {
        return {sum_of(terms),
                sum_of(crowded),
                largest_of(gain),
                largest_of(largest_worst),
                extent,
                sum_of(size),
                sum_of(worst),

                sum_of(squared_size),
                sum_of(crowded_squared_size),
                sum_of(variance),
                sum_of(of_fp32),
                sum_of(shared),
                sum_of(squared_variance)};
    }
};

template <Gradient kGradient>
HWY_FLATTEN LineTotals weigh(const WeightLine& line, std::span<const float> multiplicities,
                             std::span<const double> norms, WeightErrors& errors) {
    constexpr bool kOfQuery = kGradient == Gradient::Dq;
    const WeightSteps steps = line.steps;
    LineSums sums{};
    Lanes before_first = all(-HUGE_VAL);  // minus the first row that has a term
    Lanes last = all(-HUGE_VAL);
    for_each_pair<kOfQuery>(line, [&](size_t column, int64_t row, const Pair& pair) HWY_ATTR {
        const Lanes multiplicity = load_size(&multiplicities[column]);
        WeightError error = kGradient == Gradient::Dv ? error_of_probability(steps, pair, multiplicity)
                                                      : error_of_score_gradient(steps, pair, multiplicity, kOfQuery);
        const Lanes norm = seen(pair.p) * load(&norms[row]);
        const auto kept = [norm](Lanes x) HWY_ATTR { return norm > 0.0 ? x : Lanes{}; };
        error = {kept(error.size),    kept(error.worst),  kept(error.variance),
                 kept(error.of_fp32), kept(error.shared), kept(error.lean)};
        sums.add(error, norm, multiplicity, pair.query.lse_likely);
        before_first = norm > 0.0 ? max(before_first, -counting_from(row)) : before_first;
        last = norm > 0.0 ? counting_from(row) : last;
        store(error.size, &errors.size[column]);
        store(error.worst, &errors.worst[column]);
        store(error.variance, &errors.variance[column]);
        store(error.lean, &errors.lean[column]);
        store(kept(pair.p * pair.slope() * (kOfQuery ? all(1) : pair.query.shift_if_exact)), &errors.shifted[column]);
    });
    return sums.totals(static_cast<int64_t>(std::max(0.0, largest_of(last) + largest_of(before_first) + 1)));
}

HWY_FLATTEN ForwardTotals forward(const WeightLine& line, std::span<const float> multiplicities) {
    const WeightSteps steps = line.steps;
    struct {
        Lanes keys, crowded, rounding, score_weight, score_variance, v_norm, squared_weights, crowded_squared_weights,
            squared_terms, worst, variance, lean;
    } sums{};
    for_each_pair<true>(line, [&](size_t column, int64_t, const Pair& pair) HWY_ATTR {
        const ScoreDoubt score = score_doubt(steps, pair);
        const Lanes multiplicity = load_size(&multiplicities[column]);
        const Lanes p = pair.p;
        const Lanes e = rounding(steps, p, steps.floor);
        const Lanes w = p * growth(score.worst);
        // A weight's error acts on dP - D if the weights are normalised with it, and otherwise on dP.
        const Lanes either = max(abs(pair.dp - pair.query.delta), abs(pair.dp));
        const Lanes alike = free_multiplicity(multiplicity, p, steps.floor);
        sums.keys += seen(p);
        sums.crowded += alike == 0.0 ? seen(p) : Lanes{};
        sums.rounding += e;
        sums.score_weight += w;
        sums.score_variance += p * score.variance;
        sums.v_norm += p * pair.v_norm;
        sums.squared_weights += p * p;
        sums.crowded_squared_weights += multiplicity == 0.0 ? p * p : Lanes{};
        sums.squared_terms += square(p * either);
        sums.worst += (e + (1 + steps.u) * w) * either;
        sums.variance += alike * square(either) * (e * e * kThird + p * p * score.variance);
        sums.lean += alike == 0.0 ? (e + p * score.common) * either : Lanes{};
    });
    return {sum_of(sums.keys),
            sum_of(sums.crowded),
            sum_of(sums.rounding),
            sum_of(sums.score_weight),
            sum_of(sums.score_variance),
            sum_of(sums.v_norm),
            sum_of(sums.squared_weights),
            sum_of(sums.crowded_squared_weights),
            sum_of(sums.squared_terms),
            sum_of(sums.worst),
            sum_of(sums.variance),
            sum_of(sums.lean)};
}

HWY_INLINE Lanes raised(Lanes value, double least) {
    return value > 0.0 ? max(value, all(least)) : Lanes{};
}

}  // namespace rankcheck::golden::HWY_NAMESPACE::weights

namespace rankcheck::golden::HWY_NAMESPACE {

void probabilities_of(const WeightLine& line, const AttentionProblem& problem, double sink, QueryFacts* query) {
    if (query == nullptr) {
        weights::make_scores<false>(line, problem);
        return exponentiate(line.p, 0);
    }
    const double largest = weights::make_scores<true>(line, problem);
    if (largest > -HUGE_VAL) return weights::normalise(line, largest, sink, *query);
    query->first_key = query->end_key = 0;
    std::ranges::fill(line.p, -0.0);
}

void score_gradients_of(const WeightLine& line, std::span<double> ds) {
    line.query != nullptr ? weights::score_gradients<true>(line, ds) : weights::score_gradients<false>(line, ds);
}

bool counted_sizes_of(std::span<const double> values, std::span<float> sizes) {
    using weights::kLanes, weights::load;
    constexpr double kLeastSize = 0x1p-24;  // beside the largest; a smaller weight counts as alone in its bin
    weights::Lanes most{};
    for (size_t j = 0; j < values.size(); j += kLanes) most = weights::max(most, weights::abs(load(&values[j])));
    const double largest = weights::largest_of(most);
    if (!(largest > DBL_MIN)) return false;
    // A power of two keeps each weight's place between two steps, and this one keeps it normal in fp16.
    const double gain = std::ldexp(1.0, 14 - std::ilogb(largest));
    for (size_t j = 0; j < values.size(); j += kLanes) {
        const weights::Lanes size = weights::abs(load(&values[j]));
        weights::store(size > kLeastSize * largest ? size * gain : weights::all(CrowdCounter::kHidden), &sizes[j]);
    }
    return true;
}

ForwardTotals forward_totals_of(const WeightLine& line, std::span<const float> multiplicity) {
    return weights::forward(line, multiplicity);
}

LineTotals line_totals_of(const WeightLine& line, Gradient gradient, std::span<const float> multiplicity,
                          std::span<const double> norms, WeightErrors& errors) {
    if (gradient == Gradient::Dq) return weights::weigh<Gradient::Dq>(line, multiplicity, norms, errors);
    if (gradient == Gradient::Dk) return weights::weigh<Gradient::Dk>(line, multiplicity, norms, errors);
    return weights::weigh<Gradient::Dv>(line, multiplicity, norms, errors);
}

void scaled_errors_of(const WeightErrors& errors, Gradient gradient, double largest_worst, double added,
                      const ErrorTerms<float*>& scaled) {
    using weights::load, weights::raised, weights::store, weights::Lanes;
    constexpr double kLeast = kLeastMagnitude;
    const double inverse = largest_worst > DBL_MIN ? 1 / largest_worst : 0;
    const double shift_gain = gradient == Gradient::Dq ? 1 : inverse;
    for (size_t j = 0; j < errors.size.size(); j += weights::kLanes) {
        const Lanes worst = load(&errors.worst[j]);
        store(raised((worst + added * (load(&errors.size[j]) + worst)) * inverse, kLeast), scaled.worst + j);
        store(raised(load(&errors.variance[j]) * inverse * inverse, kLeast * kLeast), scaled.variance + j);
        store(raised(load(&errors.lean[j]) * inverse, kLeast), scaled.lean + j);
        const Lanes shifted = load(&errors.shifted[j]) * shift_gain;
        store(weights::abs(shifted) > kLeast * kLeast ? shifted : Lanes{}, scaled.shifted + j);
    }
}

}  // namespace rankcheck::golden::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankcheck::golden {

HWY_EXPORT(probabilities_of);
HWY_EXPORT(score_gradients_of);
HWY_EXPORT(counted_sizes_of);
HWY_EXPORT(forward_totals_of);
HWY_EXPORT(line_totals_of);
HWY_EXPORT(scaled_errors_of);

QueryColumns in_columns(std::span<const QueryFacts> facts) {
    QueryColumns columns;
    for (size_t i = 0; i < QueryColumns::fields().size(); ++i) {
        std::vector<double>& column = columns.*QueryColumns::fields()[i];
        for (const QueryFacts& query : facts) column.push_back(query.*QueryFacts::fields()[i]);
    }
    return columns;
}

void make_probabilities(const WeightLine& line, const AttentionProblem& problem, double sink, QueryFacts* query) {
    HWY_DYNAMIC_DISPATCH(probabilities_of)(line, problem, sink, query);
}

void make_score_gradients(const WeightLine& line, std::span<double> ds) {
    HWY_DYNAMIC_DISPATCH(score_gradients_of)(line, ds);
}

bool sizes_to_count(std::span<const double> weights, std::span<float> sizes) {
    return HWY_DYNAMIC_DISPATCH(counted_sizes_of)(weights, sizes);
}

ForwardTotals forward_totals(const WeightLine& line, std::span<const float> multiplicity) {
    return HWY_DYNAMIC_DISPATCH(forward_totals_of)(line, multiplicity);
}

LineTotals weigh_errors(const WeightLine& line, Gradient gradient, std::span<const float> multiplicity,
                        std::span<const double> norms, WeightErrors& errors) {
    for (auto* each : {&errors.size, &errors.worst, &errors.variance, &errors.lean, &errors.shifted}) {
        each->resize(line.p.size());
    }
    return HWY_DYNAMIC_DISPATCH(line_totals_of)(line, gradient, multiplicity, norms, errors);
}

void scale_errors(const WeightErrors& errors, Gradient gradient, double largest_worst, double added,
                  const ErrorTerms<float*>& scaled) {
    HWY_DYNAMIC_DISPATCH(scaled_errors_of)(errors, gradient, largest_worst, added, scaled);
}

}  // namespace rankcheck::golden
#endif
