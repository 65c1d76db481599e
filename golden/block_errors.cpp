// The error terms of attention_errors.cpp for a block. Heavy and crowded keys are summed one by one, and the others as
// matrix products. The terms need few digits, so the sums are in fp32, on weights of at most 1 and on values
// scaled to at most 1. A row for which that is too coarse goes to the plain loops.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "golden/attention_block.h"
#include "golden/mantissas.h"
#include "golden/scores.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "golden/block_errors.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "golden/key_weights-inl.h"
#include "golden/panel_product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rankcheck::golden::HWY_NAMESPACE::errors {

// In a row whose mass is at least this, the weights that count as 0 would be lost to rounding anyway.
constexpr double kLeastMass = 0x1p-20;

// The sum of h (v - g)^2 is a difference of sums of the size of h v^2, which have lost up to this part of it.
constexpr double kCancelled = 0x1p-19;

// In a row whose answer is under this part of its values' size, the sum of h v^2 bounds the other two products well.
constexpr double kSmallAnswer = 1.0 / 16;

// The terms of one row are stored as [kind][channel].
enum ChannelTerm {
    kGolden,
    kLightMass,     // of P |v|
    kLightValues,   // of h v, where h is a key's variance
    kLightSquares,  // of h v^2
    kHeavyMass,
    kHeavyBound,
    kHeavySquares,         // of the roundings' variance times v^2
    kHeavyCentredSquares,  // and times (v - g)^2
    kHeavyScoreSquares,
    kDrift,
    kChannelTerms
};

class BlockErrors {
  public:
    BlockErrors(const AttentionProblem& problem, const PackedHead& head, Block& block)
        : problem_(problem),
          head_(head),
          block_(block),
          weigher_(problem, head, block),
          pitch_(kChannelTerms * head.channels + kPanel),
          totals_(block.rows.size()),
          small_answers_(block.rows.size()),
          gains_(head.channels, 1),
          losses_(head.channels, 1) {
        block.terms.assign(block.padded_rows() * pitch_, 0);
        for (int64_t c = 0; c < head.channels; ++c) {
            if (head.largest_v[c] > 0) {
                gains_[c] = std::ldexp(1.0F, std::clamp(-std::ilogb(head.largest_v[c]) - 1, -126, 126));
                losses_[c] = 1.0 / gains_[c];
            }
        }
    }

    void run() {
        for (int64_t index = 0; index < block_.padded_rows(); ++index) {
            if (is_weighed(index)) {
                weigh_row(index);
            } else {
                std::fill_n(&block_.light_weights[index * block_.pitch], block_.keys.size(), 0);
                std::fill_n(&block_.light_variances[index * block_.pitch], block_.keys.size(), 0);
            }
        }
        std::vector<int64_t> groups;
        for (int64_t row = 0; row < block_.padded_rows(); row += kRowGroup) groups.push_back(row);
        add_light_keys(groups, block_.light_variances, kLightSquares, [](Vector v) HWY_ATTR { return v * v; });
        groups.clear();
        for (int64_t index = 0; index < std::ssize(block_.rows); ++index) {
            small_answers_[index] = has_small_answer(index);
            const int64_t group = index / kRowGroup * kRowGroup;
            if (!small_answers_[index] && (groups.empty() || groups.back() != group)) groups.push_back(group);
        }
        add_light_keys(groups, block_.light_variances, kLightValues, [](Vector v) HWY_ATTR { return v; });
        add_light_keys(groups, block_.light_weights, kLightMass, [](Vector v) HWY_ATTR { return hn::Abs(v); });
        for (int64_t index = 0; index < std::ssize(block_.rows); ++index) {
            if (block_.rows[index].sum > 0 && !block_.rows[index].needs_plain_loops) finish_row(index);
        }
    }

  private:
    float* terms(int64_t row, ChannelTerm kind) const { return &block_.terms[row * pitch_ + kind * head_.channels]; }

    bool is_weighed(int64_t index) {
        if (index >= std::ssize(block_.rows) || block_.rows[index].sum == 0) return false;
        block_.rows[index].needs_plain_loops =
            block_.rows[index].sum_of_keys == 0 || !weigher_.scores_are_tame(index) || bias_hides_a_crowd(index);
        return !block_.rows[index].needs_plain_loops;
    }

    bool bias_hides_a_crowd(int64_t index) const {
        const auto own = [&](const auto& all) {
            return std::span(all).subspan(index * block_.pitch, block_.keys.size());
        };
        return problem_.bias && may_crowd_before_bias(own(block_.weights), own(block_.bias),
                                                      problem_.arithmetic.probabilities.value_or(problem_.dtype));
    }

    void weigh_row(int64_t index) {
        for (int64_t c = 0; c < problem_.value_dim(); ++c) {
            terms(index, kGolden)[c] = static_cast<float>(block_.rows[index].results.out[c] * gains_[c]);
        }
        totals_[index] = weigher_.weigh(index);
        for (int64_t channel = 0; channel < problem_.value_dim(); channel += kLanes) {
            if (!weigher_.heavy.empty()) add_heavy_keys(index, channel);
        }
        for (int64_t channel = 0; channel < problem_.value_dim(); channel += kPanel) {
            if (!weigher_.crowded.empty()) add_drift(index, channel);
        }
    }

    Vector values_of(int64_t key, int64_t channel) const {
        const float* panel = &head_.v[channel / kPanel * kPanel * head_.keys];
        return hn::LoadU(Floats(), panel + key * kPanel + channel % kPanel) * hn::LoadU(Floats(), &gains_[channel]);
    }

    void add_heavy_keys(int64_t index, int64_t channel) const {
        const Floats d;
        const Vector golden = hn::LoadU(d, terms(index, kGolden) + channel);
        Vector mass = hn::Zero(d);
        Vector bound = hn::Zero(d);
        Vector squares = hn::Zero(d);
        Vector centred_squares = hn::Zero(d);
        Vector score_squares = hn::Zero(d);
        for (const HeavyKey& each : weigher_.heavy) {
            const Vector v = each.key == kSinkKey ? hn::Zero(d) : values_of(each.key, channel);
            const Vector plain = hn::Abs(v);
            const Vector centred = hn::Abs(v - golden);
            mass = hn::MulAdd(hn::Set(d, each.weight), plain, mass);
            bound += hn::MulAdd(hn::Set(d, each.rounding), hn::Max(plain, centred), hn::Set(d, each.shift) * centred);
            squares = hn::MulAdd(hn::Set(d, each.rounding_variance), plain * plain, squares);
            centred_squares = hn::MulAdd(hn::Set(d, each.rounding_variance), centred * centred, centred_squares);
            score_squares = hn::MulAdd(hn::Set(d, each.score_variance), centred * centred, score_squares);
        }
        hn::StoreU(mass, d, terms(index, kHeavyMass) + channel);
        hn::StoreU(bound, d, terms(index, kHeavyBound) + channel);
        hn::StoreU(squares, d, terms(index, kHeavySquares) + channel);
        hn::StoreU(centred_squares, d, terms(index, kHeavyCentredSquares) + channel);
        hn::StoreU(score_squares, d, terms(index, kHeavyScoreSquares) + channel);
    }

    // For one panel of channels. Sums of a tile's length keep their digits in a row of a million keys.
    void add_drift(int64_t index, int64_t channel) const {
        const Floats d;
        const float* golden = terms(index, kGolden) + channel;
        float* drift = terms(index, kDrift) + channel;
        const std::span all(weigher_.crowded);
        for (size_t first = 0; first < all.size(); first += kKeyTile) {
            Vector sums[kPanel / kLanes];
            std::fill_n(sums, kPanel / kLanes, hn::Zero(d));
            for (const CrowdedKey& each : all.subspan(first, std::min<size_t>(kKeyTile, all.size() - first))) {
#pragma GCC unroll 4
                for (int64_t x = 0; x < kPanel; x += kLanes) {
                    const Vector v = values_of(each.key, channel + x);
                    const Vector centred = hn::Abs(v - hn::LoadU(d, golden + x));
                    sums[x / kLanes] += hn::MulAdd(hn::Set(d, each.rounding), hn::Max(hn::Abs(v), centred),
                                                   hn::Set(d, each.shift) * centred);
                }
            }
            for (int64_t x = 0; x < kPanel; x += kLanes) {
                hn::StoreU(hn::LoadU(d, drift + x) + sums[x / kLanes], d, drift + x);
            }
        }
    }

    // Adds the product of `weights` and a function of the values to a term of these groups of rows.
    template <class Function>
    void add_light_keys(std::span<const int64_t> groups, const std::vector<float>& weights, ChannelTerm term,
                        const Function& function) const {
        const Floats d;
        HWY_ALIGN float panel[kKeyTile * kPanel] = {};
        for (int64_t key = block_.keys.begin; !groups.empty() && key < block_.keys.end; key += kKeyTile) {
            const int64_t depth = std::min(kKeyTile, block_.keys.end - key);
            for (int64_t channel = 0; channel < head_.channels; channel += kPanel) {
                const float* source = &head_.v[channel * head_.keys + key * kPanel];
                for (int64_t i = 0; i < depth * kPanel; i += kLanes) {
                    const Vector v = hn::LoadU(d, source + i) * hn::LoadU(d, &gains_[channel + i % kPanel]);
                    hn::Store(function(v), d, panel + i);
                }
                for (const int64_t row : groups) {
                    add_product({&weights[row * block_.pitch + key - block_.keys.begin], block_.pitch}, panel, depth,
                                {terms(row, term) + channel, pitch_});
                }
            }
        }
    }

    static HWY_NOINLINE void add_product(Rows<const float> weights, const float* panel, int64_t depth,
                                         Rows<float> sums) {
        for (int64_t c = 0; c < kPanel; c += ProductTile<float>::kWidth) {
            ProductTile<float> tile;
            tile.add_product(weights, panel + c, {0, depth});
            tile.add_to({sums.first + c, sums.pitch});
        }
    }

    // The mass must be exact where it weighs a part's rounding, and in fp32, where it is much of the noise.
    bool has_small_answer(int64_t index) const {
        const LightTotals& light = totals_[index].light;
        if (problem_.arithmetic.partials || problem_.arithmetic.probabilities.value_or(problem_.dtype) == DType::Fp32) {
            return false;
        }
        if (!(light.without_variance <= 0x1p-10 * light.weight)) return false;
        const Floats d;
        Vector shares = hn::Zero(d);
        for (int64_t c = 0; c < head_.channels; c += kLanes) {
            const Vector g = hn::LoadU(d, terms(index, kGolden) + c);
            shares += hn::IfThenZeroElse(g == hn::Zero(d), g * g *
                                                               (hn::Set(d, static_cast<float>(light.variance)) /
                                                                hn::LoadU(d, terms(index, kLightSquares) + c)));
        }
        return hn::GetLane(hn::SumOfLanes(d, shares)) <=
               kSmallAnswer * kSmallAnswer * static_cast<double>(problem_.value_dim());
    }

    // In the units of the weights and the scaled values. For a light key, |v - g| is at most |v| + |g|.
    HWY_INLINE ChannelSums sums_of(int64_t index, int64_t c) const {
        const LightTotals& light = totals_[index].light;
        const auto term = [&](ChannelTerm kind) -> double { return terms(index, kind)[c]; };
        const double g = term(kGolden);
        const double squares = term(kLightSquares);
        const double largest = head_.largest_v[c] * gains_[c];
        double mass = term(kLightMass);
        double crossed = g * term(kLightValues);
        if (small_answers_[index]) {  // by the Cauchy-Schwarz inequality
            const double root = std::sqrt(static_cast<float>(squares));
            mass = root * light.root_of_keys_by_variance + light.without_variance * largest;
            crossed = -std::abs(g) * root * light.deviation;
        }
        const double centred = std::max(0.0, squares - 2 * crossed + g * g * light.variance) + kCancelled * squares;
        const double of_scores = term(kHeavyScoreSquares) + light.share_of_scores * centred;
        const double of_roundings = std::max(term(kHeavySquares) + (1 - light.share_of_scores) * squares,
                                             term(kHeavyCentredSquares) + (1 - light.share_of_scores) * centred);
        return {.mass = term(kHeavyMass) + mass,
                .bound = term(kHeavyBound) + light.relative_error * (mass + light.weight * std::abs(g)) +
                         light.floor * (largest + std::abs(g)),
                .drift = term(kDrift),
                .variance = of_roundings + of_scores,
                .summed_variance = of_scores};
    }

    void finish_row(int64_t index) {
        BlockRow& row = block_.rows[index];
        RowTotals& totals = totals_[index].all;
        // This factor makes up for what the fp32 sums may have lost, so that the result is still an upper bound.
        const double kept = 1 + (4 * kKeyTile + static_cast<double>(block_.keys.size()) / kKeyTile) * kFp32Roundoff;
        const double inverse = 1 / row.sum;
        channels_.resize(problem_.value_dim());
        for (int64_t c = 0; c < problem_.value_dim(); ++c) {
            const ChannelSums sums = sums_of(index, c);
            const bool coarse = head_.largest_v[c] > 0 && !(sums.mass >= kLeastMass);
            if (coarse || !(totals.keys * head_.largest_v[c] < FLT_MAX)) row.needs_plain_loops = true;
            const double unit = inverse * losses_[c];
            const double squared_unit = (unit / kSquaresGain) * (unit / kSquaresGain);
            channels_[c] = {.golden = row.results.out[c],
                            .mass = sums.mass * unit * kept,
                            .bound = sums.bound * unit * kept,
                            .drift = sums.drift * unit,
                            .variance = sums.variance * squared_unit,
                            .summed_variance = sums.summed_variance * squared_unit,
                            .largest_partial_sum = block_.range_of_partial_sums(index, c) * inverse};
        }
        row.needs_plain_loops = row.needs_plain_loops || (totals.crowded > 0 && crowds_blur(channels_));
        totals.rounding_weight *= kept;
        totals.score_weight *= kept;
        finish_errors(problem_, totals, channels_, {row.top_score, std::log(row.sum), head_.likeness}, row.results);
    }

    const AttentionProblem& problem_;
    const PackedHead& head_;
    Block& block_;
    KeyWeigher weigher_;
    int64_t pitch_;  // of the terms
    std::vector<WeighedRow> totals_;
    std::vector<bool> small_answers_;
    std::vector<float> gains_;    // powers of two, for each channel
    std::vector<double> losses_;  // their inverses
    std::vector<ChannelSums> channels_;
};

}  // namespace rankcheck::golden::HWY_NAMESPACE::errors

namespace rankcheck::golden::HWY_NAMESPACE {
void errors_of_block(const AttentionProblem& problem, const PackedHead& head, Block& block) {
    errors::BlockErrors(problem, head, block).run();
}
}  // namespace rankcheck::golden::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankcheck::golden {

HWY_EXPORT(errors_of_block);

void block_errors(const AttentionProblem& problem, const PackedHead& head, Block& block) {
    HWY_DYNAMIC_DISPATCH(errors_of_block)(problem, head, block);
}

}  // namespace rankcheck::golden
#endif
