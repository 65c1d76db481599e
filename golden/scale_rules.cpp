// The quantizers that do more than divide by an fp32 or e8m0 scale. docs/quantizers.md gives their formulas.
#include <array>
#include <cfloat>
#include <memory>
#include <vector>

#include "golden/arithmetic.h"
#include "golden/quantizer.h"

namespace rankcheck::golden {
namespace {

using Order = ScaleRule::Order;

// A code comes from a value over `factor`, or times it, and stands for itself times `scale`.
struct Factors {
    float factor;
    double scale;
};

float capped(float x) {
    return std::clamp(x, -FLT_MAX, FLT_MAX);
}

float divisor_of(const Quantizer& quantizer) {
    return quantizer.rule.divisor != 0 ? quantizer.rule.divisor : static_cast<float>(info(quantizer.format).max);
}

Factors one_level(const Quantizer& quantizer, float extreme) {
    const auto stored = [&](float scale) { return round_to(quantizer.scale_type, scale); };
    if (std::abs(extreme) < quantizer.rule.least_amax) extreme = quantizer.rule.least_amax;
    const float scale = extreme / divisor_of(quantizer);
    switch (quantizer.rule.order) {
        case Order::Reciprocal: return {scale == 0 ? 0 : capped(1 / scale), stored(scale)};
        case Order::Multiplier: {
            const float multiplier = extreme == 0 ? 1 : capped(divisor_of(quantizer) / extreme);
            return {multiplier, stored(1 / multiplier)};
        }
        default: return stored(scale) == 0 ? Factors{1, 1} : Factors{static_cast<float>(stored(scale)), stored(scale)};
    }
}

// NVFP4's two scales.
class TwoLevels {
  public:
    TwoLevels(const Quantizer& quantizer, float amax) : order_(quantizer.rule.order), divisor_(divisor_of(quantizer)) {
        const float range = static_cast<float>(info(DType::Fp8E4M3).max) * divisor_;
        multiplier_ = amax == 0 ? 1 : capped(range / amax);
        outer_ = order_ == Order::Multiplier ? 1 / multiplier_ : amax / range == 0 ? 1 : amax / range;
    }

    float outer() const { return outer_; }

    float inner_for(float group_amax) const {
        const bool multiplies = order_ == Order::Multiplier;
        const float wanted = multiplies ? group_amax * (multiplier_ * (1 / divisor_)) : group_amax / divisor_ / outer_;
        return static_cast<float>(
            round_to(DType::Fp8E4M3, std::clamp<double>(wanted, multiplies ? 0 : 0x1p-6, info(DType::Fp8E4M3).max)));
    }

    Factors with(float inner) const {
        return {order_ == Order::Divide       ? std::max(inner * outer_, FLT_TRUE_MIN)
                : order_ == Order::Multiplier ? capped(1 / (inner * outer_))
                                              : capped(1 / outer_ / inner),
                double{inner} * outer_};
    }

  private:
    Order order_;
    float divisor_;
    float multiplier_;
    float outer_;
};

double code_of(const Quantizer& quantizer, float x, float factor) {
    const auto most = static_cast<float>(info(quantizer.format).max);
    const bool full = is_integer(quantizer.format) && std::abs(quantizer.rule.divisor) > most;
    float quotient = quantizer.rule.order == Order::Divide ? x / factor : x * factor;
    if (quantizer.rule.ties == ScaleRule::Ties::Away) quotient = std::round(quotient);
    if (quantizer.rule.ties == ScaleRule::Ties::Up) quotient = std::floor(quotient + (most + 1.5F)) - (most + 1);
    return round_to(quantizer.format, std::clamp(quotient, full ? -most - 1 : -most, most));
}

// Every factor and scale between those of its two ends may occur.
struct Span {
    Factors from;
    Factors to;
};

class PossibleFactors {
  public:
    PossibleFactors(const Quantizer& quantizer, std::span<const Enclosure> group, const Enclosure& tensor_amax)
        : quantizer_(quantizer), slack_(quantizer.reciprocal ? 4 * kFp32Roundoff : 0) {
        Interval values;
        double least = 0;
        for (const Enclosure& x : group) {
            least = std::max({least, x.low, -x.high});
            values.include(x.low);
            values.include(x.high);
        }
        const bool own = quantizer.rule.scope == ScaleRule::Scope::Group;
        least_ = static_cast<float>((own ? least : tensor_amax.low) * (1 - 2 * slack_));
        most_ = static_cast<float>((own ? std::max(values.high, -values.low) : tensor_amax.high) * (1 + 2 * slack_));
        if (quantizer.scale_type == DType::Fp8E4M3) {
            add_two_levels(tensor_amax);
        } else {
            const bool has_sign = quantizer.rule.divisor < 0;
            if (!has_sign || values.high >= least) add_one_level(1);
            if (has_sign && -values.low >= least) add_one_level(-1);
        }
    }

    Interval decoded(const Enclosure& x) const {
        // Near underflow a scale may be any, but no value comes out as more than four times itself.
        if (underflows_) return {std::min(0.0, 4 * x.low), std::max(0.0, 4 * x.high)};
        Interval all;
        for (const Span& span : spans_) {
            Interval codes;
            for (const double end : {x.low, x.high}) {
                for (const double factor : widened(span.from.factor, span.to.factor)) {
                    codes.include(code_of(quantizer_, static_cast<float>(end), capped(static_cast<float>(factor))));
                }
            }
            for (const double scale : widened(span.from.scale, span.to.scale)) {
                for (const double code : {codes.low, codes.high}) all.include(code * scale);
            }
        }
        // The ends above pair codes with scales that cannot have made them, which a ring would compound.
        const double reach = this->reach(x.magnitude());
        return {std::max(all.low, x.low - reach), std::min(all.high, x.high + reach)};
    }

  private:
    std::array<double, 2> widened(double from, double to) const {
        const bool grows = std::abs(from) <= std::abs(to);
        return {from * (grows ? 1 - slack_ : 1 + slack_), to * (grows ? 1 + slack_ : 1 - slack_)};
    }

    void add_one_level(float sign) {
        const float scale = std::max(least_, quantizer_.rule.least_amax) / std::abs(divisor_of(quantizer_));
        underflows_ =
            least_ < most_ && scale < std::max<double>(2 * smallest_subnormal(quantizer_.scale_type), FLT_MIN);
        spans_.push_back({one_level(quantizer_, sign * least_), one_level(quantizer_, sign * most_)});
        // A subnormal scale is too coarse for reach().
        const DTypeInfo& stored = info(quantizer_.scale_type);
        if (scale >= std::ldexp(1.0, 1 - stored.bias)) largest_scale_ = std::abs(spans_.back().to.scale);
    }

    void add_two_levels(const Enclosure& amax) {
        const TwoLevels under_least(quantizer_, static_cast<float>(amax.low));
        const TwoLevels under_most(quantizer_, static_cast<float>(amax.high));
        underflows_ = amax.low < amax.high && amax.low < 0x1p-100;
        const uint64_t last = encode(DType::Fp8E4M3, under_least.inner_for(most_));
        for (uint64_t code = encode(DType::Fp8E4M3, under_most.inner_for(least_)); code <= last; ++code) {
            const auto inner = static_cast<float>(decode(DType::Fp8E4M3, code));
            spans_.push_back({under_least.with(inner), under_most.with(inner)});
        }
    }

    // How far quantizing moves a value of this size, with what it may clip.
    double reach(double size) const {
        const DType format = quantizer_.format;
        const double clipped = std::max(0.0, std::abs(divisor_of(quantizer_)) - info(format).max);
        const double relative = is_integer(format) ? 0 : unit_roundoff(format);
        const double half_step = std::max(size * relative, largest_scale_ * smallest_subnormal(format) / 2);
        return largest_scale_ == 0 ? HUGE_VAL
                                   : std::max(half_step, clipped * largest_scale_) * (1 + 0x1p-6) +
                                         (unit_roundoff(quantizer_.scale_type) + 16 * kFp32Roundoff) * size;
    }

    const Quantizer& quantizer_;
    double slack_;
    float least_;  // of the magnitude that the scale is made from
    float most_;
    std::vector<Span> spans_;
    bool underflows_ = false;
    double largest_scale_ = 0;  // 0 where reach() does not hold
};

}  // namespace

double Quantizer::tensor_scale(float amax) const {
    if (scale_type == DType::Fp8E4M3) return TwoLevels(*this, amax).outer();
    return rule.scope == ScaleRule::Scope::Group ? 1 : one_level(*this, amax).scale;
}

void Quantizer::follow_rule(std::span<Enclosure> group, const Enclosure& tensor_amax) const {
    float extreme = 0;
    bool certain = !reciprocal && tensor_amax.low == tensor_amax.high;
    for (const Enclosure& x : group) {
        if (static_cast<float>(std::abs(x.value)) > std::abs(extreme)) extreme = static_cast<float>(x.value);
        certain = certain && x.low == x.high;
    }
    if (rule.divisor >= 0) extreme = std::abs(extreme);
    const auto amax = static_cast<float>(tensor_amax.value);
    const TwoLevels levels(*this, amax);
    const Factors model = scale_type == DType::Fp8E4M3
                              ? levels.with(levels.inner_for(extreme))
                              : one_level(*this, rule.scope == ScaleRule::Scope::Group ? extreme : amax);
    const auto others = certain ? nullptr : std::make_unique<PossibleFactors>(*this, group, tensor_amax);
    for (Enclosure& x : group) {
        const double value = code_of(*this, static_cast<float>(x.value), model.factor) * model.scale;
        Interval decoded = others ? others->decoded(x) : Interval{};
        decoded.include(value);
        x = {value, decoded.low, decoded.high};
    }
}

}  // namespace rankcheck::golden
