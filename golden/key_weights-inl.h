// The vector form of attention_errors.cpp's key_errors, for one vector target. Its weights are not yet divided by the
// row's sum.
#if defined(RANKCHECK_KEY_WEIGHTS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef RANKCHECK_KEY_WEIGHTS_INL
#undef RANKCHECK_KEY_WEIGHTS_INL
#else
#define RANKCHECK_KEY_WEIGHTS_INL
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "golden/attention_block.h"
#include "golden/mantissas.h"
#include "golden/scores.h"

HWY_BEFORE_NAMESPACE();
namespace rankcheck::golden::HWY_NAMESPACE::errors {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, 16>;
using Vector = hn::Vec<Floats>;
constexpr int64_t kLanes = hn::MaxLanes(Floats());

// Smaller weights count as 0, which avoids slow subnormal arithmetic.
constexpr float kLeastWeight = 0x1p-70F;
constexpr float kLeastSquaredWeight = 0x1p-45F;
constexpr float kSquaresGain = 0x1p20F;  // every variance holds its square

constexpr int64_t kSinkKey = -1;  // it counts as heavy, whatever its weight

struct HeavyKey {
    int64_t key;
    float weight;
    float rounding;  // these two are the most that the weight may change by
    float shift;
    float rounding_variance;
    float score_variance;
};

struct CrowdedKey {
    int32_t key;
    float rounding;  // these two are the one-sided change of the weight
    float shift;
};

// Of the keys that are not heavy.
struct LightTotals {
    double weight = 0;
    double variance = 0;
    double deviation = 0;        // its root
    double share_of_scores = 0;  // in that variance

    // No weight changes by more than the first times itself, and all of them together by the second beyond that.
    double relative_error = 0;
    double floor = 0;

    double without_variance = 0;          // the weight of the keys that have none
    double root_of_keys_by_variance = 0;  // at least that of the sum of weight^2 / variance over the others
};

struct WeighedRow {
    RowTotals all;
    LightTotals light;
};

class KeyWeigher {
  public:
    KeyWeigher(const AttentionProblem& problem, const PackedHead& head, Block& block)
        : problem_(problem),
          head_(head),
          block_(block),
          stored_(problem.arithmetic.probabilities.value_or(problem.dtype)),
          operations_(static_cast<double>(problem.head_dim + 8)),
          exp_error_(problem.arithmetic.fast_exp ? kFastExpError : 0) {}

    // Whether every key's score errs by less than 1, or is so far down that this cannot matter.
    bool scores_are_tame(int64_t index) const {
        const BlockRow& row = block_.rows[index];
        const double reach = std::abs(problem_.scale) * row.q_norm;
        const double size = reach * head_.largest_k_norm + std::abs(row.top_score) + 1;
        if (row.sink > -HUGE_VAL && !(worst_error(size + std::abs(row.sink)) < 1)) return false;
        if (!(worst_error(size) < 1) || reach > 1e30 || head_.largest_k_norm > 1e30) return false;
        for (int64_t j = 0; problem_.bias && j < block_.keys.size(); ++j) {
            const double bias = block_.bias[index * block_.pitch + j];
            const double error = worst_error(size + std::abs(bias));
            if (bias != -HUGE_VAL && error >= 1 && !(bias + size + error < -760)) return false;
        }
        return true;
    }

    // Fills the row's light weights and variances, and the two lists.
    WeighedRow weigh(int64_t index) {
        const BlockRow& row = block_.rows[index];
        const auto count = static_cast<size_t>(block_.keys.size());
        const std::span exact(&block_.weights[index * block_.pitch], count);
        const std::span weights(&block_.light_weights[index * block_.pitch], count);
#pragma omp simd
        for (size_t j = 0; j < count; ++j) weights[j] = static_cast<float>(exact[j]);
        // The multiplicities stand where the variances will.
        const int64_t visible = block_.crowds.count(exact, weights, row.sum, stored_,
                                                    {&block_.light_variances[index * block_.pitch], count});
        heavy.clear();
        crowded.clear();
        const Constants constants = constants_for(row, mantissa_share(weights, row.sum));
        Sums sums{};
        for (int64_t first = 0; first < block_.keys.size(); first += kKeyTile) {
            add_tile(index, {first, std::min(first + kKeyTile, block_.keys.size())}, constants, sums);
        }
        WeighedRow weighed = totals_of(row, visible, constants, sums);
        if (row.sink > -HUGE_VAL) add_sink(row, weighed.all);
        return weighed;
    }

    std::vector<HeavyKey> heavy;
    std::vector<CrowdedKey> crowded;

  private:
    struct Constants {
        Vector u, t, epsilon, heavy, light_u;
        Vector reach, least_size;
        Vector worst_by_size, least_worst, variance_by_size, least_variance;
    };

    // The errors of kLanes keys.
    struct Keys {
        Vector p, multiplicity, worst, variance, shifted, e, rounding_variance, score_variance;
        hn::Mask<Floats> crowded, light;
    };

    // A lane at a time. The weight, the two variances and the worst error are those of the light keys alone.
    struct Sums {
        Vector weight, squared_weight, rounding, shifted, floor, rounding_variance, score_variance, squared_variance;
        Vector lost, worst, without_variance;
    };

    static HWY_INLINE Vector of(double value) { return hn::Set(Floats(), static_cast<float>(value)); }

    double worst_error(double size) const {
        return operations_ * 2 * kFp32Roundoff * size + 8 * kFp32Roundoff * problem_.softcap + exp_error_;
    }

    double least_variance() const {
        return std::pow(2 * kFp32Roundoff * problem_.softcap, 2) + exp_error_ * exp_error_ / 2;
    }

    Constants constants_for(const BlockRow& row, double share) const {
        return {.u = of(unit_roundoff(stored_)),
                .t = of(std::max<double>(smallest_subnormal(stored_) / 2, FLT_MIN) * row.sum),
                .epsilon = of(kFp32Roundoff * row.sum),
                .heavy = of(kHeavyProbability * row.sum),
                .light_u = of(unit_roundoff(stored_) * std::sqrt(share)),
                .reach = of(std::abs(problem_.scale) * row.q_norm),
                .least_size = of(std::abs(row.top_score) + 1),
                .worst_by_size = of(operations_ * 2 * kFp32Roundoff),
                .least_worst = of(worst_error(0)),
                .variance_by_size = of(operations_ * kFp32Roundoff * kFp32Roundoff),
                .least_variance = of(least_variance())};
    }

    // `j` counts from the block's first key.
    HWY_INLINE Keys keys_at(int64_t index, int64_t j, const Constants& row) const {
        const Floats d;
        const int64_t at = index * block_.pitch + j;
        const Vector whole = hn::LoadU(d, &block_.light_weights[at]);
        const Vector p = hn::IfThenElseZero(whole >= of(kLeastWeight), whole);
        const Vector multiplicity = hn::LoadU(d, &block_.light_variances[at]);
        Vector size = hn::MulAdd(row.reach, hn::LoadU(d, &head_.k_norms[block_.keys.begin + j]), row.least_size);
        if (problem_.bias) size = hn::Min(size + hn::Abs(hn::LoadU(d, &block_.bias[at])), of(1e8));
        const Vector worst = hn::MulAdd(size, row.worst_by_size, row.least_worst);
        const Vector variance = hn::MulAdd(size * size, row.variance_by_size, row.least_variance);
        const auto light = p < row.heavy;
        const auto is_crowded =
            hn::And(multiplicity >= of(kCrowded), hn::Or(multiplicity == of(kCrowded), whole < of(8) * row.t));
        const Vector gain = hn::IfThenZeroElse(hn::Or(is_crowded, p < of(kLeastSquaredWeight)), of(kSquaresGain));
        const Vector likely = hn::Min(p, hn::Max(hn::IfThenElse(light, row.light_u, row.u) * p, row.t)) * gain;
        return {.p = p,
                .multiplicity = multiplicity,
                .worst = worst,
                .variance = variance,
                .shifted = p * hn::MulAdd(worst, worst, worst),
                .e = hn::Min(p, hn::Max(row.u * p, row.t)),
                .rounding_variance = multiplicity * of(1.0 / 3) * (likely * likely),
                .score_variance = multiplicity * variance * ((p * gain) * (p * gain)),
                .crowded = is_crowded,
                .light = light};
    }

    // A sum of a tile's length keeps its digits in a row of a million keys.
    void add_tile(int64_t index, Range keys, const Constants& row, Sums& whole_row) {
        const Floats d;
        Sums sums{};
        for (int64_t j = keys.begin; j < keys.end; j += kLanes) {
            const Keys each = keys_at(index, j, row);
            if (!hn::AllTrue(d, hn::AndNot(each.crowded, each.light))) list_keys(index, j, row);
            const auto light = [&](Vector value) HWY_ATTR { return hn::IfThenElseZero(each.light, value); };
            const Vector p = light(each.p);
            const Vector variance = light(each.rounding_variance + each.score_variance);
            const auto counts = each.p > of(0x1p-20);
            const Vector share = hn::IfThenElseZero(counts, each.rounding_variance + each.score_variance);
            sums.weight += p;
            sums.without_variance += hn::IfThenZeroElse(variance > hn::Zero(d), p);
            sums.squared_weight = hn::MulAdd(hn::IfThenElseZero(counts, each.p), each.p, sums.squared_weight);
            sums.rounding += each.e;
            sums.shifted += each.shifted;
            sums.floor += hn::NegMulAdd(row.u, each.p, each.e);
            sums.rounding_variance += light(each.rounding_variance);
            sums.score_variance += light(each.score_variance);
            sums.squared_variance = hn::MulAdd(share * each.multiplicity, share, sums.squared_variance);
            sums.lost +=
                hn::IfThenElseZero(hn::Or(each.crowded, each.p < of(4) * row.epsilon), hn::Min(each.p, row.epsilon));
            whole_row.worst = hn::Max(whole_row.worst, hn::IfThenElseZero(p > hn::Zero(d), each.worst));
            hn::StoreU(p, d, &block_.light_weights[index * block_.pitch + j]);
            hn::StoreU(variance, d, &block_.light_variances[index * block_.pitch + j]);
        }
        for (const auto sum : {&Sums::weight, &Sums::squared_weight, &Sums::rounding, &Sums::shifted, &Sums::floor,
                               &Sums::rounding_variance, &Sums::score_variance, &Sums::squared_variance, &Sums::lost,
                               &Sums::without_variance}) {
            whole_row.*sum += sums.*sum;
        }
    }

    // Lists the heavy and the crowded ones among kLanes keys.
    HWY_NOINLINE void list_keys(int64_t index, int64_t j, const Constants& row) {
        const Floats d;
        const Keys each = keys_at(index, j, row);
        const auto lanes = [&](Vector value) HWY_ATTR {
            std::array<float, kLanes> stored{};
            hn::StoreU(value, d, stored.data());
            return stored;
        };
        const int64_t first = block_.keys.begin + j;
        if (!hn::AllFalse(d, each.crowded)) {
            const Vector common = hn::Max(each.worst * of(0.25), hn::Sqrt(each.variance)) + of(exp_error_);
            const auto listed = lanes(hn::IfThenElseZero(each.crowded, of(1)));
            const auto e = lanes(each.e);
            const auto shift = lanes(hn::Min(each.shifted, each.p * common * (of(1) + common)));
            for (int64_t i = 0; i < kLanes; ++i) {
                if (listed[i] > 0) crowded.push_back({static_cast<int32_t>(first + i), e[i], shift[i]});
            }
        }
        if (hn::AllTrue(d, each.light)) return;
        const auto p = lanes(hn::IfThenZeroElse(each.light, each.p));
        const auto rounding = lanes(hn::MulAdd(row.u, each.shifted, each.e));
        const auto shift = lanes(each.shifted);
        const auto of_rounding = lanes(each.rounding_variance);
        const auto of_score = lanes(each.score_variance);
        for (int64_t i = 0; i < kLanes; ++i) {
            if (p[i] > 0) heavy.push_back({first + i, p[i], rounding[i], shift[i], of_rounding[i], of_score[i]});
        }
    }

    void add_sink(const BlockRow& row, RowTotals& totals) {
        const double u = unit_roundoff(stored_);
        const double p = std::exp(row.sink - row.top_score) / row.sum;
        const double size = std::abs(row.sink) + std::abs(row.top_score) + 1;
        const double worst = worst_error(size);
        const double shifted = p * worst * (1 + worst);
        const double e = std::min(p, std::max({u * p, smallest_subnormal(stored_) / 2, double{FLT_MIN}}));
        const double gain = row.sum * kSquaresGain;
        const double of_rounding = std::pow(e * gain, 2) / 3;
        const double of_score =
            std::pow(p * gain, 2) * (operations_ * std::pow(kFp32Roundoff * size, 2) + least_variance());
        const auto weight = [&](double probability) { return static_cast<float>(probability * row.sum); };
        heavy.push_back({kSinkKey, weight(p), weight(e + u * shifted), weight(shifted), static_cast<float>(of_rounding),
                         static_cast<float>(of_score)});
        ++totals.keys;
        totals.rounding_weight += e + u * shifted;
        totals.score_weight += shifted;
        totals.lost_row_sum += p < 4 * kFp32Roundoff ? std::min(p, kFp32Roundoff) : 0;
        totals.variance += of_rounding + of_score;
        totals.squared_variance += std::pow(of_rounding + of_score, 2);
        totals.squared_probability += p * p;
        totals.rounding_variance += e * e / 3;
    }

    WeighedRow totals_of(const BlockRow& row, int64_t visible, const Constants& constants, const Sums& sums) const {
        const auto total = [](Vector sum) HWY_ATTR -> double { return hn::GetLane(hn::SumOfLanes(Floats(), sum)); };
        const double u = unit_roundoff(stored_);
        const double worst = hn::GetLane(hn::MaxOfLanes(Floats(), sums.worst));
        const double of_scores = total(sums.score_variance);
        const double variance = total(sums.rounding_variance) + of_scores;
        const double least_relative_variance =
            std::pow(hn::GetLane(constants.light_u), 2) / 3 +
            std::pow(hn::GetLane(constants.least_size), 2) * hn::GetLane(constants.variance_by_size);
        RowTotals all{.keys = static_cast<double>(visible),
                      .crowded = static_cast<double>(crowded.size()),
                      .rounding_weight = (total(sums.rounding) + u * total(sums.shifted)) / row.sum,
                      .score_weight = total(sums.shifted) / row.sum,
                      .lost_row_sum = total(sums.lost) / row.sum,
                      .variance = variance,
                      .squared_variance = total(sums.squared_variance),
                      .squared_probability = total(sums.squared_weight) / row.sum / row.sum,
                      .rounding_variance = total(sums.rounding_variance)};
        for (const HeavyKey& each : heavy) {
            all.variance += each.rounding_variance + each.score_variance;
            all.rounding_variance += each.rounding_variance;
        }
        for (const CrowdedKey& each : crowded) all.crowded_rounding += each.rounding;
        all.crowded_rounding /= row.sum;
        all.rounding_variance /= row.sum * row.sum * kSquaresGain * kSquaresGain;
        return {all,
                {.weight = total(sums.weight),
                 .variance = variance,
                 .deviation = std::sqrt(variance),
                 .share_of_scores = variance > 0 ? of_scores / variance : 0,
                 .relative_error = u + (1 + u) * worst * (1 + worst),
                 .floor = total(sums.floor),
                 .without_variance = total(sums.without_variance),
                 .root_of_keys_by_variance = std::sqrt(all.keys / least_relative_variance) / kSquaresGain}};
    }

    const AttentionProblem& problem_;
    const PackedHead& head_;
    Block& block_;
    DType stored_;
    double operations_;
    double exp_error_;
};

}  // namespace rankcheck::golden::HWY_NAMESPACE::errors
HWY_AFTER_NAMESPACE();

#endif
