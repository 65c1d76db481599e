#include "golden/allreduce.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/parallel.h"
#include "golden/allreduce_tile.h"

namespace rankcheck::golden {
namespace {

using Group = std::vector<Enclosure>;

// A sum over ranks, both exactly and as fp32 adds it in rank order.
struct RankSum {
    Enclosure exact;
    float in_order = 0;
    double magnitudes = 0;
    double quantum = HUGE_VAL;  // every term is a multiple of this

    void add(const Enclosure& term, bool track_quantum) {
        exact = {exact.value + term.value, exact.low + term.low, exact.high + term.high};
        in_order += static_cast<float>(term.value);
        magnitudes += term.magnitude();
        if (track_quantum) quantum = std::min(quantum, term.low == term.high ? quantum_of(term.value) : 0);
    }

    // Where every partial sum fits the accumulator, all orders agree and a tie must be rounded to even.
    Enclosure in_any_order(int ranks, DType accumulator) const {
        const bool never_rounds =
            quantum >= smallest_subnormal(accumulator) && magnitudes <= quantum / unit_roundoff(accumulator);
        const double slack = never_rounds ? 0 : sum_bound(ranks, magnitudes, accumulator);
        return {in_order, exact.low - slack, exact.high + slack};
    }
};

class GroupGolden {
  public:
    GroupGolden(const AllReduceProblem& problem, int64_t index, int64_t first_element, Expectation& result)
        : problem_(problem),
          index_(index),
          result_(result),
          offset_(start_of(problem, index)),
          at_(offset_ - first_element),
          values_(start_of(problem, index + 1) - offset_) {}

    void one_shot() {
        const std::vector<RankSum> sums = sum_over_ranks();
        for (size_t i = 0; i < sums.size(); ++i) {
            finish(i, sums[i].exact, rounding_of(problem_.ranks, sums[i].magnitudes));
        }
    }

    Group sums_to_send_on() {
        Group total;
        for (const RankSum& sum : sum_over_ranks()) {
            total.push_back(sum.in_any_order(problem_.ranks, problem_.arithmetic.accumulator));
        }
        return total;
    }

    void two_shot() {
        Group total = sums_to_send_on();
        send(total, problem_.chunk_amax.empty() ? Enclosure{} : problem_.chunk_amax[ring_chunk_of(problem_, index_)]);
        finish_decoded(total);
    }

    void ring() {
        const int chunk = ring_chunk_of(problem_, index_);
        Group carried(values_.size());
        for (int hop = 1; hop <= problem_.ranks; ++hop) {
            const Group own = read((chunk + hop) % problem_.ranks);
            for (size_t i = 0; i < own.size(); ++i) carried[i] = add_at_hop(carried[i], own[i].value);
            send(carried);
        }
        finish_decoded(carried);
    }

  private:
    // A rank's values, or its code * scale. They also go into the exact answer.
    Group read(int rank) {
        float scale = 1;
        if (problem_.scales) problem_.scales(rank, index_, {&scale, 1});
        problem_.x(rank, offset_, values_);
        Group group(values_.size());
        for (size_t i = 0; i < group.size(); ++i) {
            group[i] = Enclosure::of(static_cast<double>(values_[i]) * scale);
            result_.exact[at_ + i] += group[i].value;
        }
        return group;
    }

    void send(Group& group, const Enclosure& tensor_amax = {}) const {
        if (problem_.quantizer) problem_.quantizer->through_wire(group, tensor_amax);
    }

    double rounding_of(int terms, double magnitudes) const {
        return sum_bound(terms + problem_.roundings_of_mean(), magnitudes, problem_.arithmetic.accumulator);
    }

    std::vector<RankSum> sum_over_ranks() {
        std::vector<RankSum> sums(values_.size());
        for (int rank = 0; rank < problem_.ranks; ++rank) {
            Group terms = read(rank);
            send(terms, Enclosure::of(problem_.amax.empty() ? 0 : problem_.amax[rank]));
            for (size_t i = 0; i < terms.size(); ++i) sums[i].add(terms[i], problem_.algorithm == Algorithm::TwoShot);
        }
        return sums;
    }

    // The model rounds the product to fp32 and then adds. A fused multiply-add is as right.
    Enclosure add_at_hop(const Enclosure& carried, double own) const {
        const auto separate = [own](double product) { return static_cast<float>(product) + static_cast<float>(own); };
        const auto fused = [own](double product) { return static_cast<float>(product + own); };
        const DType accumulator = problem_.arithmetic.accumulator;
        const double slack =
            accumulator == DType::Fp32 ? 0 : sum_bound(2, carried.magnitude() + std::abs(own), accumulator);
        return {separate(carried.value), std::min(separate(carried.low), fused(carried.low)) - slack,
                std::max(separate(carried.high), fused(carried.high)) + slack};
    }

    // The last product is rounded to the accumulator before it is rounded to the output type.
    void finish_decoded(const Group& decoded) {
        for (size_t i = 0; i < decoded.size(); ++i) {
            finish(i, decoded[i], rounding_of(1, decoded[i].magnitude()));
        }
    }

    void finish(size_t i, const Enclosure& answer, double rounding) {
        if (!result_.model.empty()) result_.model[at_ + i] = answer.value;
        result_.bound[at_ + i] = std::isfinite(answer.value) ? answer.radius() + rounding : HUGE_VAL;
    }

    const AllReduceProblem& problem_;
    int64_t index_;
    Expectation& result_;
    int64_t offset_;  // in the inputs
    int64_t at_;      // in the result
    std::vector<float> values_;
};

Range groups_wanted(const AllReduceProblem& problem) {
    return problem.groups.value_or(Range{0, group_count(problem)});
}

Expectation zeros_for(const AllReduceProblem& problem) {
    Expectation result{.dtype = problem.dtype, .shape = {problem.rows, problem.hidden}, .axes = {"row", "column"}};
    const Range groups = groups_wanted(problem);
    result.exact.resize(start_of(problem, groups.end) - start_of(problem, groups.begin));
    result.bound.resize(result.exact.size());
    if (problem.quantizer) result.model.resize(result.exact.size());
    result.row_length = problem.hidden;
    result.block_name = "group";
    result.block_length = problem.group;
    return result;
}

void fill_group(const AllReduceProblem& problem, int64_t index, Expectation& result) {
    GroupGolden group(problem, index, start_of(problem, groups_wanted(problem).begin), result);
    switch (problem.algorithm) {
        case Algorithm::OneShot: return group.one_shot();
        case Algorithm::TwoShot: return group.two_shot();
        case Algorithm::Ring: return group.ring();
    }
}

// A kernel may as well divide each term, which may then underflow.
Expectation divided_if_mean(const AllReduceProblem& problem, Expectation sum) {
    if (!problem.mean) return sum;
    for (std::vector<double>* term : sum.terms()) {
        for (double& value : *term) value /= problem.ranks;
    }
    const double underflow = problem.ranks * smallest_subnormal(problem.arithmetic.accumulator);
    for (double& bound : sum.bound) bound += bound > 0 ? underflow : 0;
    return sum;
}

}  // namespace

float largest_magnitude(const RankReader& x, int rank, int64_t count) {
    constexpr int64_t kStretch = 1 << 14;
    std::vector<float> largest(ceil_div(count, kStretch) + 1);
    parallel_for(std::ssize(largest) - 1, [&](int64_t index) {
        std::vector<float> values(std::min(kStretch, count - index * kStretch));
        x(rank, index * kStretch, values);
        for (const float value : values) largest[index] = std::max(largest[index], std::abs(value));
    });
    return std::ranges::max(largest);
}

Enclosure largest_sum_in_chunk(const AllReduceProblem& problem, int chunk) {
    constexpr int64_t kParts = 256;
    const Range groups = even_part(group_count(problem), problem.ranks, chunk);
    std::vector<Enclosure> largest(kParts);
    parallel_for(kParts, [&](int64_t part) {
        Expectation unused{.exact = std::vector<double>(problem.group)};
        const Range own = even_part(groups.size(), kParts, part);
        for (int64_t group = groups.begin + own.begin; group < groups.begin + own.end; ++group) {
            for (const Enclosure& sum :
                 GroupGolden(problem, group, start_of(problem, group), unused).sums_to_send_on()) {
                largest[part].raise_to(sum);
            }
        }
    });
    for (const Enclosure& each : largest) largest[0].raise_to(each);
    return largest[0];
}

double quantum_of(double value) {
    if (value == 0 || !std::isfinite(value)) return HUGE_VAL;
    const int unused_bits = std::countr_zero(std::bit_cast<uint64_t>(value) | uint64_t{1} << 52);
    return std::ldexp(1.0, std::ilogb(value) - 52 + unused_bits);
}

double sum_bound(int64_t terms, double sum_of_magnitudes, DType accumulator) {
    if (sum_of_magnitudes == 0) return 0;
    if (!(sum_of_magnitudes <= info(accumulator).max)) return HUGE_VAL;  // some order overflows
    return compound(terms + 1, unit_roundoff(accumulator)) * sum_of_magnitudes +
           static_cast<double>(terms) * smallest_subnormal(accumulator);
}

Expectation plain_allreduce(const AllReduceProblem& problem) {
    Expectation result = zeros_for(problem);
    const Range groups = groups_wanted(problem);
    parallel_for(groups.size(), [&](int64_t index) { fill_group(problem, groups.begin + index, result); });
    return divided_if_mean(problem, std::move(result));
}

Expectation allreduce(const AllReduceProblem& problem) {
    constexpr int64_t kTileElements = 512;  // its fp64 arrays stay in the first-level cache
    Expectation result = zeros_for(problem);
    const Range groups = groups_wanted(problem);
    const int64_t per_tile = ceil_div(kTileElements, problem.group);
    parallel_for(ceil_div(groups.size(), per_tile), [&](int64_t index) {
        const int64_t end = std::min(groups.end, groups.begin + (index + 1) * per_tile);
        for (Range tile{groups.begin + index * per_tile, end}; tile.begin < end; tile = {tile.end, end}) {
            if (problem.algorithm == Algorithm::Ring) {
                const int chunk = ring_chunk_of(problem, tile.begin);
                tile.end = std::min(end, even_part(group_count(problem), problem.ranks, chunk).end);
            }
            if (fill_tile(problem, tile, start_of(problem, groups.begin), result)) continue;
            for (int64_t group = tile.begin; group < tile.end; ++group) fill_group(problem, group, result);
        }
    });
    return divided_if_mean(problem, std::move(result));
}

}  // namespace rankcheck::golden
