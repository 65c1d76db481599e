// Each step here repeats one in allreduce.cpp or quantizer.cpp, and rounds in the same way. Those files give the
// reasons.
#include "golden/allreduce_tile.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "golden/allreduce_tile.cpp"
#include <hwy/aligned_allocator.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "core/rounding_lanes.h"

HWY_BEFORE_NAMESPACE();
namespace rankcheck::golden::HWY_NAMESPACE {
namespace allreduce_lanes {

using namespace rankcheck::HWY_NAMESPACE::rounding;

HWY_INLINE Doubles as_fp32(Doubles values) {
    return widen(narrow(values));
}

HWY_INLINE float largest_as_fp32(Doubles values) {
    return static_cast<float>(hn::GetLane(hn::MaxOfLanes(kDoubles, values)));
}

HWY_INLINE Doubles magnitude(Doubles low, Doubles high) {
    return hn::Max(high, hn::Neg(low));
}

// A lane stays zero while it sees only finite values, and becomes NaN otherwise.
HWY_INLINE Doubles watch(Doubles seen, Doubles values) {
    return hn::Add(seen, hn::Sub(values, values));
}

HWY_INLINE bool stayed_finite(Doubles seen) {
    return hn::AllTrue(kDoubles, hn::Eq(seen, all(0)));
}

HWY_INLINE Doubles quanta_of(Doubles values) {
    const Doubles size = hn::Abs(values);
    const Bits bits = hn::BitCast(kBits, size);
    const Doubles lowest = hn::Sub(size, hn::BitCast(kDoubles, hn::And(bits, hn::Sub(bits, hn::Set(kBits, 1)))));
    const auto power_of_two = hn::Eq(size, hn::And(size, all(HUGE_VAL)));
    return hn::IfThenElse(hn::Eq(size, all(0)), all(HUGE_VAL), hn::IfThenElse(power_of_two, size, lowest));
}

struct SumBound {
    SumBound(int64_t terms, DType accumulator)
        : gain(compound(terms + 1, unit_roundoff(accumulator))),
          floor(static_cast<double>(terms) * smallest_subnormal(accumulator)),
          max(info(accumulator).max) {}

    HWY_INLINE Doubles operator()(Doubles magnitudes) const {
        const Doubles bound = hn::Add(hn::Mul(all(gain), magnitudes), all(floor));
        return hn::IfThenZeroElse(hn::Eq(magnitudes, all(0)),
                                  hn::IfThenElse(hn::Le(magnitudes, all(max)), bound, all(HUGE_VAL)));
    }

    double gain;
    double floor;
    double max;
};

struct Enclosures {
    double* value;
    double* low;
    double* high;
};

class Wire {
  public:
    explicit Wire(const Quantizer& quantizer)
        : quantizer_(quantizer),
          format_(quantizer.format),
          qmax_(info(quantizer.format).max),
          relative_step_(is_integer(quantizer.format) ? 0 : unit_roundoff(quantizer.format)),
          least_step_(smallest_subnormal(quantizer.format)) {}

    // Quantizer::through_wire for one group.
    bool send(const Enclosures x, Range group) const {
        Doubles amax = all(0), least_amax = amax, most_amax = amax, widest = amax, seen = amax;
        for (int64_t i = group.begin; i < group.end; i += lanes()) {
            const Doubles value = get(x.value + i), low = get(x.low + i), high = get(x.high + i);
            amax = hn::Max(amax, hn::Abs(value));
            least_amax = hn::Max(least_amax, hn::Max(low, hn::Neg(high)));
            most_amax = hn::Max(most_amax, magnitude(low, high));
            widest = hn::Max(widest, hn::Sub(high, low));
            seen = watch(seen, hn::Add(value, hn::Sub(high, low)));
        }
        if (!stayed_finite(seen) || std::isinf(largest_as_fp32(hn::Max(amax, most_amax)))) return false;
        const Wire wire = *this;  // a local cannot alias the values, and so stays in registers
        const float largest = largest_as_fp32(amax);
        const float scale = quantizer_.scale_for(largest);
        const bool certain = !quantizer_.reciprocal && hn::AllTrue(kDoubles, hn::Eq(widest, all(0))) &&
                             quantizer_.scales_for(largest, largest).low == scale;
        for (int64_t i = group.begin; i < group.end; i += lanes()) {
            const Doubles value = wire.decoded(get(x.value + i), scale);
            put(value, x.value + i);
            if (!certain) continue;
            put(value, x.low + i);
            put(value, x.high + i);
        }
        if (certain) return true;
        const Interval scales = quantizer_.scales_for(largest_as_fp32(least_amax), largest_as_fp32(most_amax));
        quantizer_.scale_type == DType::Fp32 ? wire.enclose_fp32(x, group, scales)
                                             : wire.enclose_e8m0(x, group, scales);
        return true;
    }

  private:
    HWY_INLINE Doubles code_for(Floats quotients) const {
        return format_.round_inside(hn::Min(hn::Max(widen(quotients), all(-qmax_)), all(qmax_)));
    }

    HWY_INLINE Doubles decoded(Doubles values, float scale) const {
        return hn::Mul(code_for(hn::Div(narrow(values), hn::Set(kFloats, scale))), all(scale));
    }

    // Codes grow with the input, so the low end gives the least and the high end the most.
    HWY_INLINE void enclose_e8m0(const Enclosures x, Range group, Interval scales) const {
        for (int64_t i = group.begin; i < group.end; i += lanes()) {
            Doubles low = get(x.value + i), high = low;
            for (double scale = scales.low; scale <= scales.high; scale *= 2) {
                low = hn::Min(low, decoded(get(x.low + i), static_cast<float>(scale)));
                high = hn::Max(high, decoded(get(x.high + i), static_cast<float>(scale)));
            }
            put(low, x.low + i);
            put(high, x.high + i);
        }
    }

    // The sign at each end of the interval decides whether the least or the largest scale gives the extreme.
    HWY_INLINE void enclose_fp32(const Enclosures x, Range group, Interval scales) const {
        const Doubles small = all(scales.low), large = all(scales.high);
        for (int64_t i = group.begin; i < group.end; i += lanes()) {
            const Doubles from = get(x.low + i), to = get(x.high + i);
            const Doubles least =
                code_for(narrow(hn::Div(as_fp32(from), hn::IfThenElse(hn::Lt(from, all(0)), small, large))));
            const Doubles most =
                code_for(narrow(hn::Div(as_fp32(to), hn::IfThenElse(hn::Lt(to, all(0)), large, small))));
            Doubles low = hn::Min(hn::Mul(least, small), hn::Mul(least, large));
            Doubles high = hn::Max(hn::Mul(most, small), hn::Mul(most, large));
            if (scales.low >= FLT_MIN) {
                const Doubles size = magnitude(from, to);
                const Doubles half_step =
                    hn::Max(hn::Mul(size, all(relative_step_)), all(scales.high * least_step_ / 2));
                const Doubles reach = hn::Add(half_step, hn::Mul(all(16 * kFp32Roundoff), size));
                low = hn::Max(low, hn::Sub(from, reach));
                high = hn::Min(high, hn::Add(to, reach));
            }
            put(hn::Min(low, get(x.value + i)), x.low + i);
            put(hn::Max(high, get(x.value + i)), x.high + i);
        }
    }

    Quantizer quantizer_;
    Format format_;
    double qmax_;
    double relative_step_;
    double least_step_;
};

// Each group is padded to whole vectors with zeros, which every step leaves as they are.
class Tile {
  public:
    Tile(const AllReduceProblem& problem, Range groups)
        : problem_(problem),
          groups_(groups),
          offset_(start_of(problem, groups.begin)),
          accumulator_(problem.arithmetic.accumulator) {
        places_.reserve(groups.size());
        int64_t elements = 0;
        for (int64_t column = offset_ % problem.hidden; std::ssize(places_) < groups.size();) {
            const int64_t length = std::min(problem.group, problem.hidden - column);
            places_.push_back({elements, length, {size_, size_ + ceil_div(length, lanes()) * lanes()}});
            elements += length;
            size_ = places_.back().padded.end;
            column = column + length < problem.hidden ? column + length : 0;
        }
        values_.resize(elements);
        scales_.assign(groups.size(), 1);
        // A gap keeps the arrays from falling on the same cache sets.
        const int64_t stride = size_ + kMostLanes;
        memory_ = hwy::AllocateAligned<double>(10 * stride);
        if (!memory_) throw std::bad_alloc();
        double* next = memory_.get();
        std::fill_n(next, 10 * stride, 0);
        for (double** array : {&exact_, &term_.value, &term_.low, &term_.high, &sum_.value, &sum_.low, &sum_.high,
                               &magnitudes_, &quanta_, &bound_}) {
            *array = std::exchange(next, next + stride);
        }
        if (problem.quantizer) wire_.emplace(*problem.quantizer);
    }

    bool one_shot() { return sum_over_ranks<false>() && finish(problem_.ranks, magnitudes_); }

    bool two_shot() {
        std::fill_n(quanta_, size_, HUGE_VAL);
        if (!sum_over_ranks<true>()) return false;
        const SumBound bound(problem_.ranks, accumulator_);
        const Doubles least = all(smallest_subnormal(accumulator_)), steps = all(1 / unit_roundoff(accumulator_));
        for (int64_t i = 0; i < size_; i += lanes()) {
            const Doubles quanta = get(quanta_ + i), magnitudes = get(magnitudes_ + i);
            const auto never_rounds = hn::And(hn::Ge(quanta, least), hn::Le(magnitudes, hn::Mul(quanta, steps)));
            const Doubles slack = hn::IfThenZeroElse(never_rounds, bound(magnitudes));
            put(hn::Sub(get(sum_.low + i), slack), sum_.low + i);
            put(hn::Add(get(sum_.high + i), slack), sum_.high + i);
        }
        return send(sum_) && finish(1, nullptr);
    }

    bool ring() {
        const int chunk = ring_chunk_of(problem_, groups_.begin);
        const SumBound bound(2, accumulator_);
        for (int hop = 1; hop <= problem_.ranks; ++hop) {
            read((chunk + hop) % problem_.ranks);
            add_at_hop(bound);
            if (!send(sum_)) return false;
        }
        return finish(1, nullptr);
    }

    void write(int64_t first_element, Expectation& result) const {
        for (const Place& place : places_) {
            const int64_t at = offset_ - first_element + place.first;
            std::copy_n(exact_ + place.padded.begin, place.length, &result.exact[at]);
            std::copy_n(bound_ + place.padded.begin, place.length, &result.bound[at]);
            if (wire_) std::copy_n(sum_.value + place.padded.begin, place.length, &result.model[at]);
        }
    }

  private:
    struct Place {
        int64_t first;  // among the tile's elements
        int64_t length;
        Range padded;
    };

    void read(int rank) {
        if (problem_.scales) problem_.scales(rank, groups_.begin, scales_);
        problem_.x(rank, offset_, values_);
        const Enclosures term = term_;
        double* const exact = exact_;
        for (size_t group = 0; group < places_.size(); ++group) {
            const Place place = places_[group];
            const Doubles scale = all(scales_[group]);
            const float* from = &values_[place.first];
            float last[kMostLanes] = {};
            for (int64_t i = place.padded.begin, left = place.length; left > 0; i += lanes(), left -= lanes()) {
                if (left < lanes()) std::copy_n(from, left, last);
                const Doubles value = hn::Mul(get(left < lanes() ? last : std::exchange(from, from + lanes())), scale);
                put(value, term.value + i);
                put(value, term.low + i);
                put(value, term.high + i);
                put(hn::Add(get(exact + i), value), exact + i);
            }
        }
    }

    bool send(const Enclosures& x) const {
        for (size_t group = 0; wire_ && group < places_.size(); ++group) {
            if (!wire_->send(x, places_[group].padded)) return false;
        }
        return true;
    }

    // A sum that is sent on is taken as fp32 adds it in rank order. A final sum is taken exactly.
    template <bool kSentOn>
    bool sum_over_ranks() {
        const Enclosures term = term_, sum = sum_;
        double *const magnitudes = magnitudes_, *const quanta = quanta_;
        for (int rank = 0; rank < problem_.ranks; ++rank) {
            read(rank);
            if (!send(term)) return false;
            for (int64_t i = 0, size = size_; i < size; i += lanes()) {
                const Doubles value = get(term.value + i), low = get(term.low + i), high = get(term.high + i);
                const Doubles before = get(sum.value + i);
                put(kSentOn ? widen(hn::Add(narrow(before), narrow(value))) : hn::Add(before, value), sum.value + i);
                put(hn::Add(get(sum.low + i), low), sum.low + i);
                put(hn::Add(get(sum.high + i), high), sum.high + i);
                put(hn::Add(get(magnitudes + i), magnitude(low, high)), magnitudes + i);
                if (!kSentOn) continue;
                put(hn::Min(get(quanta + i), hn::IfThenElseZero(hn::Eq(low, high), quanta_of(value))), quanta + i);
            }
        }
        return true;
    }

    void add_at_hop(const SumBound bound) const {
        const Enclosures sum = sum_;
        const double* const term = term_.value;
        const bool wide = accumulator_ == DType::Fp32;
        for (int64_t i = 0, size = size_; i < size; i += lanes()) {
            const Doubles own = get(term + i), low = get(sum.low + i), high = get(sum.high + i);
            const Floats addend = narrow(own);
            const Doubles slack = wide ? all(0) : bound(hn::Add(magnitude(low, high), hn::Abs(own)));
            const Floats least = hn::Min(hn::Add(narrow(low), addend), narrow(hn::Add(low, own)));
            const Floats most = hn::Max(hn::Add(narrow(high), addend), narrow(hn::Add(high, own)));
            put(widen(hn::Add(narrow(get(sum.value + i)), addend)), sum.value + i);
            put(hn::Sub(widen(least), slack), sum.low + i);
            put(hn::Add(widen(most), slack), sum.high + i);
        }
    }

    // The bound includes the rounding of a sum of `terms` values with these magnitudes. Without magnitudes, the
    // answer's own is used.
    bool finish(int terms, const double* magnitudes) const {
        const SumBound rounding(terms + problem_.roundings_of_mean(), accumulator_);
        Doubles seen = all(0);
        for (int64_t i = 0; i < size_; i += lanes()) {
            const Doubles value = get(sum_.value + i), low = get(sum_.low + i), high = get(sum_.high + i);
            const Doubles radius = hn::Max(hn::Sub(high, value), hn::Sub(value, low));
            put(hn::Add(radius, rounding(magnitudes != nullptr ? get(magnitudes + i) : magnitude(low, high))),
                bound_ + i);
            seen = watch(seen, hn::Add(value, hn::Sub(high, low)));
        }
        return stayed_finite(seen);
    }

    const AllReduceProblem& problem_;
    Range groups_;
    int64_t offset_;  // in the inputs
    DType accumulator_;
    std::optional<Wire> wire_;
    std::vector<Place> places_;
    int64_t size_ = 0;  // with the padding
    std::vector<float> values_;
    std::vector<float> scales_;
    hwy::AlignedFreeUniquePtr<double[]> memory_;
    Enclosures term_{};
    Enclosures sum_{};
    double* exact_ = nullptr;
    double* magnitudes_ = nullptr;
    double* quanta_ = nullptr;
    double* bound_ = nullptr;
};

}  // namespace allreduce_lanes

bool fill_allreduce_tile(const AllReduceProblem& problem, Range groups, int64_t first_element, Expectation& result) {
    if (problem.quantizer &&
        !(problem.quantizer->is_basic() && allreduce_lanes::Format::covers(problem.quantizer->format))) {
        return false;
    }
    allreduce_lanes::Tile tile(problem, groups);
    const bool finite = problem.algorithm == Algorithm::OneShot   ? tile.one_shot()
                        : problem.algorithm == Algorithm::TwoShot ? tile.two_shot()
                                                                  : tile.ring();
    if (finite) tile.write(first_element, result);
    return finite;
}

}  // namespace rankcheck::golden::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankcheck::golden {

HWY_EXPORT(fill_allreduce_tile);

bool fill_tile(const AllReduceProblem& problem, Range groups, int64_t first_element, Expectation& result) {
    return HWY_DYNAMIC_DISPATCH(fill_allreduce_tile)(problem, groups, first_element, result);
}

}  // namespace rankcheck::golden
#endif
