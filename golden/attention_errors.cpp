// How far a right attention row may lie from the golden. The symbols are those of docs/verdict.md.
#include <algorithm>
#include <cfloat>
#include <cmath>
#include <map>

#include "golden/attention_row.h"
#include "golden/crowding.h"
#include "golden/flushing.h"
#include "golden/mantissas.h"
#include "golden/partial_sums.h"
#include "golden/scores.h"

namespace rankcheck::golden {
namespace {

constexpr double kU = kFp32Roundoff;
constexpr double kFp8Offset = 256;  // the largest probability, where they are stored in fp8

// A kernel's running maximum, and with it the rounding of equal probabilities, changes at most this often in a row.
constexpr size_t kRunsOfEqualRounding = 32;

// What one key adds to a channel's error terms. A rounded probability acts on v if the row sum is taken before
// rounding and on v - g if after, and the limits hold for both. A wrong score always acts on v - g.
struct Weights {
    double rounding;
    double score;
};

struct KeyErrors {
    Weights bound;
    Weights drift;
    Weights variance;
    double summed_variance;
    uint64_t bin;
};

// The relative error of a product P v beyond that of its stored probability.
double product_roundoff(const Arithmetic& arithmetic) {
    return (arithmetic.tf32 ? 0x1p-9 : 0) + (arithmetic.products ? unit_roundoff(*arithmetic.products) : 0);
}

double mantissa_share_of(const AttentionRow& row) {
    const double sum = std::exp(row.log_sum);
    std::vector<float> weights;
    weights.reserve(row.keys.size());
    for (const VisibleKey& key : row.keys) weights.push_back(static_cast<float>(key.probability * sum));
    return mantissa_share(weights, sum);
}

// A sink's logit stands in its bias, but is no bias by position.
void crowd_before_bias(const AttentionProblem& problem, const AttentionRow& row, DType stored,
                       std::vector<float>& multiplicity) {
    std::vector<size_t> keys;
    for (size_t j = 0; problem.bias && j < row.keys.size(); ++j) {
        const VisibleKey& key = row.keys[j];
        if (key.index < problem.kv_len && key.score - row.top_score > std::log(kWeightless)) keys.push_back(j);
    }
    if (std::ranges::all_of(keys, [&](size_t j) { return row.keys[j].bias == 0; })) return;
    std::vector<double> scores;
    for (const size_t j : keys) scores.push_back(row.keys[j].score - row.keys[j].bias);
    const std::vector<bool> crowded = crowded_before_bias(scores, stored);
    for (size_t i = 0; i < keys.size(); ++i) {
        if (crowded[i]) multiplicity[keys[i]] = kCrowded;
    }
}

std::vector<KeyErrors> key_errors(const AttentionProblem& problem, const AttentionRow& row, RowTotals& totals) {
    const DType stored = problem.arithmetic.probabilities.value_or(problem.dtype);
    const double gain = info(stored).bits == 8 ? kFp8Offset * std::exp(row.log_sum) : 1;
    const double u = unit_roundoff(stored);
    const double t = std::max<double>(smallest_subnormal(stored) / 2 / gain, FLT_MIN);  // a fast exp flushes subnormals

    std::vector<double> probabilities;
    probabilities.reserve(row.keys.size());
    for (const VisibleKey& key : row.keys) probabilities.push_back(key.probability * gain);
    std::vector<float> multiplicity = multiplicities(probabilities, stored);
    crowd_before_bias(problem, row, stored, multiplicity);
    const Binning bin_of(stored);
    const double light_u = u * std::sqrt(mantissa_share_of(row));

    std::vector<KeyErrors> result(row.keys.size());
    for (size_t j = 0; j < result.size(); ++j) {
        const VisibleKey& key = row.keys[j];
        const double p = key.probability;
        const ScoreError error = score_error(problem, row, key);
        // P (exp(E) - 1), in a form that stays 0 under a mask of -1e9.
        const double shifted = error.worst < 1 ? p * error.worst * (1 + error.worst)
                                               : std::exp(key.score - row.top_score - row.log_sum + error.worst);
        const bool flushed = problem.arithmetic.flush_subnormals && may_be_flushed(row, key, stored, error.worst);
        const auto rounding = [&](double roundoff) {
            return std::min(p, std::max(roundoff * p, t)) + product_roundoff(problem.arithmetic) * p;
        };
        const double e = flushed ? p : rounding(u);
        result[j].bound = {e + u * shifted, shifted};
        totals.rounding_weight += e + u * shifted;
        totals.squared_probability += p * p;
        totals.score_weight += shifted;

        const bool crowded = multiplicity[j] == kCrowded || p < 8 * t || flushed;
        if (crowded) {
            ++totals.crowded;
            totals.crowded_rounding += e;
            result[j].drift = {e, std::min(shifted, p * error.common * (1 + error.common))};
            result[j].bin = bin_of(probabilities[j]);
        } else {
            const double likely = p < kHeavyProbability ? rounding(light_u) : e;
            result[j].variance = {multiplicity[j] * square(likely) / 3, multiplicity[j] * square(p) * error.variance};
            result[j].summed_variance = multiplicity[j] * square(p) * error.summed;
            totals.rounding_variance += result[j].variance.rounding;
            totals.variance += result[j].variance.rounding + result[j].variance.score;
            totals.squared_variance += multiplicity[j] * square(result[j].variance.rounding + result[j].variance.score);
        }
        if (crowded || p < 4 * kU) totals.lost_row_sum += std::min(p, kU);
    }
    return result;
}

std::vector<ChannelSums> sum_channels(const AttentionRow& row, const std::vector<KeyErrors>& keys, int64_t step) {
    const size_t dim = row.out.size();
    std::vector<double> mass(dim);        // sum of P |v|
    std::vector<double> unweighted(dim);  // sum of |v|, which a sum may reach before the largest score is seen
    std::vector<double> bound(dim);
    std::vector<double> drift(dim);
    std::vector<double> plain_variance(dim);  // of the roundings
    std::vector<double> centred_variance(dim);
    std::vector<double> score_variance(dim);
    std::vector<double> summed_variance(dim);
    for (size_t j = 0; j < keys.size(); ++j) {
        const KeyErrors key = keys[j];
        const double p = row.keys[j].probability;
        const float* v = row.keys[j].v;
#pragma omp simd
        for (size_t d = 0; d < dim; ++d) {
            const double plain = std::abs(static_cast<double>(v[d]));
            const double centred = std::abs(v[d] - row.out[d]);
            const double either = plain > centred ? plain : centred;
            mass[d] += p * plain;
            unweighted[d] += plain;
            bound[d] += key.bound.rounding * either + key.bound.score * centred;
            drift[d] += key.drift.rounding * either + key.drift.score * centred;
            plain_variance[d] += key.variance.rounding * plain * plain;
            centred_variance[d] += key.variance.rounding * centred * centred;
            score_variance[d] += key.variance.score * centred * centred;
            summed_variance[d] += key.summed_variance * centred * centred;
        }
    }
    const std::vector<double> largest = largest_partial_sums(row, step);
    std::vector<ChannelSums> sums;
    sums.reserve(dim);
    for (size_t d = 0; d < dim; ++d) {
        const double variance = std::max(plain_variance[d], centred_variance[d]) + score_variance[d];
        sums.push_back({row.out[d], mass[d], bound[d], drift[d], variance, summed_variance[d], largest[d],
                        !(unweighted[d] < FLT_MAX)});
    }
    return sums;
}

// Crowded keys of one bin have the same error, but their values have both signs. So the error acts on the sum of their
// values over each run of keys, and what differs among them is noise. Where scores were stored, each row has many
// such bins, whose errors are `independent` of each other and of other rows'.
void net_out_crowds(const AttentionRow& row, const std::vector<KeyErrors>& keys, bool independent,
                    std::span<ChannelSums> sums) {
    struct Net {
        double plain = 0;
        double centred = 0;
        double score = 0;
    };
    std::vector<ChannelSums> netted(sums.size());
    std::vector<double> variance_of_bins(sums.size());
    for (size_t run = 0; run < kRunsOfEqualRounding; ++run) {
        std::map<uint64_t, std::vector<Net>> bins;
        for (size_t j = keys.size() * run / kRunsOfEqualRounding; j < keys.size() * (run + 1) / kRunsOfEqualRounding;
             ++j) {
            const auto [e, shift] = keys[j].drift;
            if (e == 0) continue;
            std::vector<Net>& nets = bins.try_emplace(keys[j].bin, sums.size()).first->second;
            for (size_t d = 0; d < sums.size(); ++d) {
                const double v = row.keys[j].v[d];
                const double centred = v - row.out[d];
                nets[d] = {nets[d].plain + e * v, nets[d].centred + e * centred, nets[d].score + shift * centred};
                netted[d].variance +=
                    square(e * std::max(std::abs(v), std::abs(centred))) / 3 + square(shift * centred);
            }
        }
        for (const auto& [bin, nets] : bins) {
            for (size_t d = 0; d < sums.size(); ++d) {
                const double most = std::max(std::abs(nets[d].plain), std::abs(nets[d].centred));
                netted[d].drift += most + std::abs(nets[d].score);
                variance_of_bins[d] += square(most) / 3 + square(nets[d].score);
            }
        }
    }
    for (size_t d = 0; d < sums.size(); ++d) {
        sums[d].drift = independent ? 0 : netted[d].drift;
        sums[d].variance += std::max(netted[d].variance, independent ? variance_of_bins[d] : 0);
    }
}

// The losses of the products P v that do not grow with a key's weight, or that like rows share.
void allow_narrow_products(const Arithmetic& arithmetic, const AttentionRow& row, const RowErrors& errors) {
    const auto keys = static_cast<double>(row.keys.size());
    const double floor = arithmetic.products ? underflow_error(arithmetic, *arithmetic.products) : 0;
    for (size_t d = 0; d < row.out.size(); ++d) {
        if (arithmetic.tf32) errors.drift[d] += errors.noise[d] / 2;
        errors.drift[d] += product_roundoff(arithmetic) * std::abs(row.out[d]);
        errors.bound[d] += keys * floor;
        errors.noise[d] = std::sqrt(square(errors.noise[d]) + keys * square(floor) / 3);
    }
}

}  // namespace

void attention_errors(const AttentionProblem& problem, const AttentionRow& row, const RowResults& results) {
    const Arithmetic& arithmetic = problem.arithmetic;
    RowTotals totals{.keys = static_cast<double>(row.keys.size())};
    const std::vector<KeyErrors> keys = key_errors(problem, row, totals);
    std::vector<ChannelSums> sums = sum_channels(row, keys, partial_sum_keys(problem));
    // A flushed probability always errs the same way.
    const bool stored = arithmetic.replay && arithmetic.scores != DType::Fp32 && !arithmetic.flush_subnormals;
    if (stored ? totals.crowded > 0 : crowds_blur(sums)) net_out_crowds(row, keys, stored, sums);
    finish_errors(problem, totals, sums, {row.top_score, row.log_sum, row.likeness}, results);
    if (product_roundoff(arithmetic) > 0) allow_narrow_products(arithmetic, row, results.errors);
    if (arithmetic.accumulator != DType::Fp32) {
        allow_narrow_accumulator(arithmetic, row, sums, totals.crowded / totals.keys, results.errors);
    }
    if (arithmetic.flush_subnormals) allow_flushing(problem, row, results.errors);
}

}  // namespace rankcheck::golden
