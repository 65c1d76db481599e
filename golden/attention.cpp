#include "golden/attention.h"

#include <algorithm>
#include <cmath>

#include "core/parallel.h"
#include "golden/attention_row.h"

namespace rankcheck::golden {
namespace {

double dot(const float* a, const float* b, int64_t length) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t d = 0; d < length; ++d) sum += static_cast<double>(a[d]) * b[d];
    return sum;
}

struct KvHead {
    std::vector<float> k;  // [kv_len, head_dim]
    std::vector<float> v;
    std::vector<double> k_norms;
};

KvHead read_kv_head(const AttentionProblem& problem, int64_t batch, int64_t kv_head) {
    const int64_t dim = problem.head_dim;
    KvHead head{std::vector<float>(problem.kv_len * dim), std::vector<float>(problem.kv_len * dim),
                std::vector<double>(problem.kv_len)};
    parallel_for(problem.kv_len, [&](int64_t token) {
        const auto k = std::span(head.k).subspan(token * dim, dim);
        problem.k(batch, token, kv_head, k);
        problem.v(batch, token, kv_head, std::span(head.v).subspan(token * dim, dim));
        head.k_norms[token] = std::sqrt(dot(k.data(), k.data(), dim));
    });
    return head;
}

void score_keys(const AttentionProblem& problem, const KvHead& head, std::span<const double> bias, AttentionRow& row) {
    const int64_t dim = problem.head_dim;
    row.keys.reserve(problem.kv_len);
    row.top_score = -HUGE_VAL;
    for (int64_t j = 0; j < problem.kv_len; ++j) {
        if (bias[j] == -HUGE_VAL) continue;
        double score = problem.scale * dot(row.q.data(), &head.k[j * dim], dim);
        if (problem.softcap > 0) score = problem.softcap * std::tanh(score / problem.softcap);
        score += bias[j];
        row.keys.push_back({&head.k[j * dim], &head.v[j * dim], head.k_norms[j], bias[j], score, 0});
        row.top_score = std::max(row.top_score, score);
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

void attend(const AttentionProblem& problem, const KvHead& kv, int64_t batch, int64_t query, int64_t head,
            Expectation& result) {
    const int64_t dim = problem.head_dim;
    const auto slice = [&](std::vector<double>& tensor) {
        return std::span(tensor).subspan(((batch * problem.q_len + query) * problem.heads + head) * dim, dim);
    };
    std::vector<float> q(dim);
    std::vector<double> bias(problem.kv_len);
    problem.q(batch, query, head, q);
    problem.bias(batch, query, head, bias);

    AttentionRow row{.q = q, .out = slice(result.exact)};
    score_keys(problem, kv, bias, row);
    if (row.keys.empty()) return;  // a row that sees nothing is exactly zero
    weigh_values(row);
    attention_errors(problem, row, {slice(result.bound), slice(result.drift), slice(result.noise)});
}

}  // namespace

Expectation attention(const AttentionProblem& problem) {
    Expectation result{.dtype = problem.dtype,
                       .shape = {problem.batch, problem.q_len, problem.heads, problem.head_dim},
                       .axes = {"batch", "token", "head", "channel"},
                       .row_length = problem.head_dim};
    for (auto* tensor : {&result.exact, &result.bound, &result.drift, &result.noise}) {
        tensor->resize(elements(result.shape));
    }
    for (int64_t batch = 0; batch < problem.batch; ++batch) {
        for (Range heads; heads.end < problem.heads;) {
            const int64_t kv_head = (problem.first_head + heads.end) / problem.heads_per_kv;
            heads = {heads.end, std::min(problem.heads, (kv_head + 1) * problem.heads_per_kv - problem.first_head)};
            const KvHead kv = read_kv_head(problem, batch, kv_head);
            parallel_for(heads.size() * problem.q_len, [&](int64_t i) {
                attend(problem, kv, batch, i / heads.size(), heads.begin + i % heads.size(), result);
            });
        }
    }
    return result;
}

}  // namespace rankcheck::golden
