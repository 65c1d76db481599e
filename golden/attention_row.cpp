#include "golden/attention_row.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/digest.h"
#include "core/parallel.h"
#include "golden/likeness.h"
#include "golden/scores.h"

namespace rankcheck::golden {
namespace {

void score_keys(const AttentionProblem& problem, const KvHead& head, Range keys, std::span<const double> bias,
                std::span<const float> q_flips, AttentionRow& row) {
    const int64_t dim = problem.head_dim;
    row.keys.reserve(keys.size());
    row.top_score = -HUGE_VAL;
    for (int64_t j = keys.begin; j < keys.end; ++j) {
        if (bias[j] == -HUGE_VAL) continue;
        VisibleKey key{j, &head.k[j * dim], &head.v[j * problem.value_dim()], head.k_norms[j], bias[j], 0, 0};
        const double product = dot(row.q.data(), key.k, dim);
        const double score = row.scale * product;
        key.score = (problem.softcap > 0 ? problem.softcap * std::tanh(score / problem.softcap) : score) + key.bias;
        if (problem.arithmetic.replay) replay_score(problem, row, product, q_flips, key);
        if (key.score == -HUGE_VAL) continue;
        row.top_score = std::max(row.top_score, key.score);
        row.keys.push_back(key);
    }
}

void weigh_values(AttentionRow& row) {
    double sum = 0;
    for (VisibleKey& key : row.keys) {
        key.probability = std::exp(key.score - row.top_score);
        sum += key.probability;
    }
    row.log_sum = std::log(sum);
    for (VisibleKey& key : row.keys) {
        key.probability /= sum;
        const double weight = key.probability;
#pragma omp simd
        for (size_t d = 0; d < row.out.size(); ++d) row.out[d] += weight * key.v[d];
    }
}

}  // namespace

double dot(const float* a, const float* b, int64_t length) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t d = 0; d < length; ++d) sum += static_cast<double>(a[d]) * b[d];
    return sum;
}

double kin_of(std::span<const float> q) {
    return static_cast<double>(digest(std::as_bytes(q)) >> 11);
}

int64_t partial_sum_keys(const AttentionProblem& problem) {
    // What fp32 may lose between two looks is within the noise, but what a narrower sum may lose is not.
    if (problem.arithmetic.partials || problem.arithmetic.fp8_sums) return 8;
    return static_cast<int64_t>(std::bit_floor<uint64_t>(std::clamp<int64_t>(problem.kv_len / 32, 8, 128)));
}

KvHead read_kv_head(const AttentionProblem& problem, int64_t batch, int64_t kv_head) {
    const int64_t dim = problem.head_dim;
    const int64_t value_dim = problem.value_dim();
    KvHead head{std::vector<float>(problem.kv_len * dim), std::vector<float>(problem.kv_len * value_dim),
                std::vector<float>(std::max(dim, value_dim)), std::vector<double>(problem.kv_len)};
    parallel_for(problem.kv_len, [&](int64_t token) {
        const auto k = std::span(head.k).subspan(token * dim, dim);
        problem.k(batch, token, kv_head, k);
        problem.v(batch, token, kv_head, std::span(head.v).subspan(token * value_dim, value_dim));
        head.k_norms[token] = std::sqrt(dot(k.data(), k.data(), dim));
    });
    if (!problem.values_only) head.likeness = likeness_of(head.v, value_dim);
    return head;
}

void attend(const AttentionProblem& problem, const KvHead& kv, RowPlace place, const RowResults& results) {
    std::vector<float> q(problem.head_dim);
    std::vector<double> bias(problem.kv_len);
    problem.q(place.batch, place.query, place.head, q);
    if (problem.bias) problem.bias(place.batch, place.query, place.head, bias);

    std::ranges::fill(results.kin, kin_of(q));
    std::fill(results.out.begin(), results.out.end(), 0);
    std::fill(results.lse.begin(), results.lse.end(), -HUGE_VAL);
    AttentionRow row{.q = q, .scale = problem.scale, .likeness = kv.likeness, .out = results.out};
    const std::vector<float> q_flips = replay_query(problem, q, row.scale);
    row.q_norm = std::sqrt(dot(q.data(), q.data(), problem.head_dim));
    score_keys(problem, kv, problem.keys_of(place.query), bias, q_flips, row);
    if (!problem.sinks.empty()) {
        const double sink = problem.sinks[place.head];
        row.keys.push_back({problem.kv_len, kv.zeros.data(), kv.zeros.data(), 0, sink, sink, 0});
        row.top_score = std::max(row.top_score, sink);
    }
    if (row.keys.empty()) return;  // a row that sees nothing is exactly zero
    weigh_values(row);
    if (!results.lse.empty()) results.lse[0] = row.top_score + row.log_sum;
    if (!results.errors.bound.empty()) attention_errors(problem, row, results);
}

}  // namespace rankcheck::golden
