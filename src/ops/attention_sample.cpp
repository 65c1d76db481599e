#include "ops/attention_sample.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/parallel.h"

namespace rankcheck {
namespace {

// Beyond its first head, a sample keeps no more values of K than this.
constexpr int64_t kMostSampledValues = int64_t{1} << 24;

class AttentionSample final : public RowSample {
  public:
    AttentionSample(AttentionView view, std::span<const int64_t> rows) : view_(std::move(view)) {
        const golden::AttentionProblem& whole = view_.problem;
        for (const int64_t row : rows) {
            const golden::RowPlace place = view_.place(row);
            const int64_t kv_head = (whole.first_head + place.head) / whole.heads_per_kv;
            if (!heads_.contains({place.batch, kv_head})) {
                if (std::ssize(heads_) * whole.kv_len * whole.head_dim > kMostSampledValues) continue;
                heads_[{place.batch, kv_head}] = golden::read_kv_head(whole, place.batch, kv_head);
            }
            rows_.push_back(row);
            places_.emplace_back(place, &heads_.at({place.batch, kv_head}));
        }
    }

    const std::vector<int64_t>& rows() const override { return rows_; }

    Expectation expect(const golden::Arithmetic& arithmetic, bool values_only) const override {
        golden::AttentionProblem problem = view_.problem;
        problem.arithmetic = arithmetic;
        const int64_t dim = problem.value_dim();
        Expectation result{.dtype = problem.dtype, .shape = {std::ssize(rows_), dim}, .row_length = dim};
        result.exact.resize(rows_.size() * dim);
        if (!values_only) {
            result.bound = result.drift = result.noise = result.exact;
            result.freedom.assign(rows_.size(), 1);
            result.kin = result.freedom;
        }
        parallel_for(std::ssize(rows_), [&](int64_t row) {
            const auto part = [row](std::vector<double>& term, int64_t length) {
                return term.empty() ? std::span<double>() : std::span(term).subspan(row * length, length);
            };
            golden::attend(problem, *places_[row].second, places_[row].first,
                           {.out = part(result.exact, dim),
                            .errors = {part(result.bound, dim), part(result.drift, dim), part(result.noise, dim)},
                            .freedom = part(result.freedom, 1),
                            .kin = part(result.kin, 1)});
        });
        if (arithmetic.truncated_output) golden::allow_truncation(result);
        return result;
    }

    Mistake likeliest_mistake(const Expectation& golden, std::span<const double> actual) const override {
        const golden::AttentionProblem& problem = view_.problem;
        std::vector<SampledRow> rows;
        std::vector<float> q(problem.head_dim);
        for (const auto& [place, kv] : places_) {
            const Range span = problem.keys_of(place.query);
            SampledRow& row =
                rows.emplace_back(SampledRow{kv,
                                             {},
                                             std::vector<double>(problem.kv_len),
                                             span,
                                             view_.realigned_span ? view_.realigned_span(place.query) : span,
                                             problem.sinks.empty() ? -HUGE_VAL : problem.sinks[place.head]});
            problem.q(place.batch, place.query, place.head, q);
            if (problem.bias) problem.bias(place.batch, place.query, place.head, row.bias);
            for (int64_t key = 0; key < problem.kv_len; ++key) {
                row.products.push_back(golden::dot(q.data(), &kv->k[key * problem.head_dim], problem.head_dim));
            }
        }
        std::vector<OtherAnswer> others =
            view_.other_answers ? view_.other_answers(actual) : std::vector<OtherAnswer>();
        add_tiled_heads(others);
        return likeliest_attention_mistake(view_, rows, others, golden, actual);
    }

  private:
    void add_tiled_heads(std::vector<OtherAnswer>& others) const {
        AttentionView tiled = view_;
        golden::AttentionProblem& problem = tiled.problem;
        const int64_t kv_heads = problem.heads / problem.heads_per_kv;
        if (problem.heads_per_kv == 1 || kv_heads < 2 || problem.first_head != 0) return;
        problem.heads_per_kv = 1;
        for (golden::RowReader* reader : {&problem.k, &problem.v}) {
            *reader = [kv_heads, read = *reader](int64_t batch, int64_t token, int64_t head, std::span<float> row) {
                read(batch, token, head % kv_heads, row);
            };
        }
        const AttentionSample sample(std::move(tiled), rows_);
        if (sample.rows() != rows_) return;
        others.push_back(
            {"query head h reads KV head h % kv_heads, and not that of its group", sample.expect({}, true).exact});
    }

    AttentionView view_;
    std::map<std::pair<int64_t, int64_t>, golden::KvHead> heads_;  // by batch and KV head
    std::vector<int64_t> rows_;
    std::vector<std::pair<golden::RowPlace, const golden::KvHead*>> places_;
};

}  // namespace

std::unique_ptr<RowSample> sample_attention(AttentionView view, std::span<const int64_t> rows) {
    return std::make_unique<AttentionSample>(std::move(view), rows);
}

}  // namespace rankcheck
