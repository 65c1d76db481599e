// The error of one weight of the gradients, for several pairs at a time. docs/gradients.md derives the terms.
#if defined(RANKCHECK_WEIGHT_ERRORS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef RANKCHECK_WEIGHT_ERRORS_INL
#undef RANKCHECK_WEIGHT_ERRORS_INL
#else
#define RANKCHECK_WEIGHT_ERRORS_INL
#endif

#include "golden/crowding.h"
#include "golden/doubles-inl.h"
#include "golden/gradient_errors.h"

HWY_BEFORE_NAMESPACE();
namespace rankcheck::golden::HWY_NAMESPACE::weights {

using doubles::kLanes;

// The compiler's own vectors mix with numbers and have ?:, so the formulas read as they are derived.
using Lanes = double __attribute__((vector_size(kLanes * sizeof(double))));

HWY_INLINE Lanes all(double x) {
    return x - Lanes{};
}
HWY_INLINE Lanes square(Lanes x) {
    return x * x;
}
HWY_INLINE Lanes min(Lanes a, Lanes b) {
    return b < a ? b : a;
}
HWY_INLINE Lanes max(Lanes a, Lanes b) {
    return a < b ? b : a;
}
HWY_INLINE Lanes abs(Lanes x) {
    return max(x, -x);
}

// At least exp(x) - 1, up to x = 1.
HWY_INLINE Lanes growth(Lanes x) {
    return x < 1.0 ? x * (1.0 + x) : all(2);
}

HWY_INLINE Lanes rounding(const WeightSteps& steps, Lanes size, double floor) {
    return min(size, max(steps.u * size, all(floor)));
}

// One query and one key, in each lane.
struct Pair {
    QueryFactsOf<Lanes> query;
    Lanes k_norm;
    Lanes v_norm;
    Lanes p;
    Lanes dp;
    Lanes tanh;  // of the soft cap, or 0
    Lanes bias;

    HWY_INLINE Lanes slope() const { return 1.0 - tanh * tanh; }
    HWY_INLINE Lanes ds() const { return p * (dp - query.delta) * slope(); }
};

struct ScoreDoubt {
    Lanes worst;     // E
    Lanes variance;  // F^2
    Lanes common;    // G
};

HWY_INLINE ScoreDoubt score_doubt(const WeightSteps& steps, const Pair& pair) {
    constexpr double kUnderflow = 750;  // a key that lies so far below the lse has no weight, whatever its error
    const Lanes reach = steps.scale * pair.query.q_norm * pair.k_norm + abs(pair.query.lse) + 1.0;
    const Lanes step = kFp32Roundoff * (reach + min(abs(pair.bias), reach + kUnderflow));
    const Lanes declared = steps.fast_exp + steps.fast_tanh * abs(pair.tanh);
    const Lanes summed = 2 * steps.score_steps * step + 4 * steps.cap_rounding;
    return {summed + declared,
            steps.score_steps * step * step + steps.cap_rounding * steps.cap_rounding + declared * declared * 0.5,
            summed * 0.25 + declared};
}

// Infinite where the scores are too uncertain for any bound.
HWY_INLINE Lanes if_known(const Pair& pair, const ScoreDoubt& score, Lanes worst) {
    const Lanes doubt = min(pair.p, pair.query.dout_norm) == 0.0 ? Lanes{} : score.worst + pair.query.lse_worst;
    return doubt < 1.0 ? worst : all(HUGE_VAL);
}

// A weight's multiplicity if its rounding may go either way, and otherwise 0. One that is a few half steps from zero
// is more often rounded down than up.
HWY_INLINE Lanes free_multiplicity(Lanes multiplicity, Lanes size, double floor) {
    constexpr double kLeastFreeSteps = 4;
    static_assert(kCrowded == 0);
    return size < kLeastFreeSteps * floor ? Lanes{} : multiplicity;
}

struct WeightError {
    Lanes size;
    Lanes worst;
    Lanes variance;  // the next two are parts of it
    Lanes of_fp32;   // from sums that a tensor core cuts toward zero
    Lanes shared;    // with the query's other keys
    Lanes lean;      // what may lie on one side in every term of a line
};

constexpr double kThird = 1.0 / 3;
// Partial sums are seen between panels, and a tensor core also cuts those within one.
constexpr double kLossInPanel = (0.625 * kPanel + 4) * kFp32Roundoff;

HWY_INLINE WeightError error_of_probability(const WeightSteps& steps, const Pair& pair, Lanes multiplicity) {
    const ScoreDoubt score = score_doubt(steps, pair);
    const Lanes p = pair.p;
    const Lanes moved = p * growth(score.worst + pair.query.lse_worst);
    const Lanes e = rounding(steps, p, steps.floor);
    const Lanes alike = free_multiplicity(multiplicity, p, steps.floor);
    const Lanes shared = square(p * pair.query.lse_likely);
    const Lanes of_fp32 = alike * p * p * score.variance;
    return {.size = p,
            .worst = if_known(pair, score, moved + rounding(steps, p + moved, steps.floor)),
            .variance = alike * e * e * kThird + of_fp32 + shared,
            .of_fp32 = of_fp32,
            .shared = shared,
            .lean = (alike == 0.0 ? e + p * score.common : Lanes{}) + kLossInPanel * p};
}

// In a line of one query, its shift and its lse's error act on all terms as one, and the caller adds them.
HWY_INLINE WeightError error_of_score_gradient(const WeightSteps& steps, const Pair& pair, Lanes multiplicity,
                                               bool one_query) {
    const QueryFactsOf<Lanes>& query = pair.query;
    const ScoreDoubt score = score_doubt(steps, pair);
    const Lanes size = abs(pair.ds());
    const Lanes centred = abs(pair.dp - query.delta);
    const Lanes gain = pair.p * pair.slope();  // from dP - D to dS
    const Lanes reach = query.dout_norm * pair.v_norm;
    const Lanes dp_worst =
        2 * steps.dp_steps * kFp32Roundoff * reach + (reach > 0.0 ? all(steps.dp_steps * kFp32Smallest) : Lanes{});
    const Lanes inner = dp_worst + query.shift_worst;
    const Lanes slope_worst = 2 * steps.inverse_cap * abs(pair.tanh) * score.worst + steps.slope_rounding;
    const Lanes eta = growth(score.worst + query.lse_worst);
    const Lanes moved = eta * size + (1.0 + eta) * (gain * inner + pair.p * slope_worst * (centred + inner));
    constexpr double kFlushed = 4 * double{FLT_MIN};  // a probability below this may be taken for zero
    // What is rounded has already been moved. Among fp32's subnormals, P and each product may be rounded up as well.
    const Lanes most = size + moved;
    const Lanes underflow = min(3.0 * most, kFp32Smallest * (centred + 2.0) * steps.descaling);
    const Lanes e = pair.p < kFlushed ? most : rounding(steps, most, steps.ds_floor);
    const Lanes alike = pair.p < kFlushed ? Lanes{} : free_multiplicity(multiplicity, size, steps.ds_floor);
    const Lanes of_slope =
        4.0 * square(pair.tanh * steps.inverse_cap) * score.variance + steps.slope_rounding * steps.slope_rounding;
    const Lanes of_fp32 =
        max(all(1), multiplicity) * (size * size * score.variance + square(pair.p * centred) * of_slope +
                                     square(gain * kFp32Roundoff * reach) * steps.dp_steps);
    const Lanes shared = one_query ? Lanes{} : gain * gain * query.shift_variance + square(size * query.lse_likely);
    const Lanes of_crowd = size * score.common + gain * dp_worst * 0.25 + pair.p * centred * slope_worst * 0.5;
    Lanes worst = if_known(pair, score, moved + e + underflow);
    worst = most < steps.largest_ds ? worst : all(HUGE_VAL);
    return {.size = size,
            .worst = reach < double{FLT_MAX} ? worst : all(HUGE_VAL),
            .variance = alike * e * e * kThird + of_fp32 + shared,
            .of_fp32 = of_fp32,
            .shared = shared,
            .lean = (alike == 0.0 ? e : Lanes{}) + (multiplicity == 0.0 ? of_crowd : Lanes{}) +
                    (one_query ? Lanes{} : gain * query.shift_lean) + kLossInPanel * size + underflow};
}

}  // namespace rankcheck::golden::HWY_NAMESPACE::weights
HWY_AFTER_NAMESPACE();

#endif
