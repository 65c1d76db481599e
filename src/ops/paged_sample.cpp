#include "ops/paged_sample.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/parallel.h"

namespace rankcheck {
namespace {

// The search for a wrong page reads one head of the whole cache for each row.
constexpr int64_t kMostSearchedValues = int64_t{1} << 25;

// What some keys add to a row: their weighted values, and last their weights.
using Share = std::vector<double>;

// Finds the one entry of a request's table, and the page in its place, that explain the most of an error.
class PageSearch {
  public:
    // `by_slot` reads the whole cache as if it were one request's.
    PageSearch(const AttentionView& view, const golden::AttentionProblem& by_slot, const CacheReading& right,
               std::span<const int64_t> rows, std::span<const double> actual)
        : problem_(view.problem), by_slot_(by_slot), right_(right), actual_(actual) {
        for (const int64_t index : rows) {
            Row& row = rows_.emplace_back(Row{view.place(index), std::vector<float>(problem_.head_dim),
                                              std::vector<double>(problem_.kv_len), Share(problem_.value_dim() + 1)});
            problem_.q(0, row.place.query, row.place.head, row.q);
            if (problem_.bias) problem_.bias(0, row.place.query, row.place.head, row.bias);
            std::vector<float> k(problem_.head_dim);
            const Range span = problem_.keys_of(row.place.query);
            for (int64_t key = span.begin; key < span.end; ++key) {
                problem_.k(0, key, kv_head(row), k);
                row.top = std::max(row.top, score(row, key, k));
            }
            if (!problem_.sinks.empty()) row.whole.back() = std::exp(problem_.sinks[row.place.head] - row.top);
            for (int64_t entry = 0; entry < std::ssize(right.pages); ++entry) {
                const Share own = share(row, entry, right.pages[entry]);
                std::ranges::transform(row.whole, own, row.whole.begin(), std::plus());
            }
        }
    }

    // Leaving a wrong page out explains about half of its error, which is enough to tell the entry.
    std::pair<int64_t, int64_t> run() const {
        const int64_t entry = least(std::ssize(right_.pages), [this](int64_t each) { return misfit(each, -1); });
        return {entry, least(right_.geometry.pages, [&](int64_t page) { return misfit(entry, page); })};
    }

  private:
    struct Row {
        golden::RowPlace place;
        std::vector<float> q;
        std::vector<double> bias;
        Share whole;
        double top = -HUGE_VAL;
    };

    static int64_t least(int64_t count, const std::function<double(int64_t)>& cost) {
        std::vector<double> costs(count);
        parallel_for(count, [&](int64_t i) { costs[i] = std::fmin(cost(i), HUGE_VAL); });
        return std::ranges::min_element(costs) - costs.begin();
    }

    int64_t kv_head(const Row& row) const { return row.place.head / problem_.heads_per_kv; }

    double score(const Row& row, int64_t key, const std::vector<float>& k) const {
        const double plain = problem_.scale * golden::dot(row.q.data(), k.data(), problem_.head_dim);
        return (problem_.softcap > 0 ? problem_.softcap * std::tanh(plain / problem_.softcap) : plain) + row.bias[key];
    }

    // Of the keys of an entry, if they are read from `page`, or left out if that is -1.
    Share share(const Row& row, int64_t entry, int64_t page) const {
        const int64_t size = right_.geometry.size;
        const Range span = problem_.keys_of(row.place.query);
        Share sums(problem_.value_dim() + 1);
        std::vector<float> k(problem_.head_dim);
        std::vector<float> v(problem_.value_dim());
        for (int64_t key = std::max(span.begin, entry * size);
             page >= 0 && key < std::min(span.end, (entry + 1) * size); ++key) {
            by_slot_.k(0, page * size + key % size, kv_head(row), k);
            by_slot_.v(0, page * size + key % size, kv_head(row), v);
            const double weight = std::exp(score(row, key, k) - row.top);
            for (size_t d = 0; d < v.size(); ++d) sums[d] += weight * v[d];
            sums.back() += weight;
        }
        return sums;
    }

    double misfit(int64_t entry, int64_t page) const {
        double sum = 0;
        auto actual = actual_.begin();
        for (const Row& row : rows_) {
            const Share out = share(row, entry, right_.pages[entry]);
            const Share in = share(row, entry, page);
            const double weight = row.whole.back() - out.back() + in.back();
            for (size_t d = 0; d + 1 < out.size(); ++d) {
                sum += std::pow(*actual++ - (weight <= 0 ? 0 : (row.whole[d] - out[d] + in[d]) / weight), 2);
            }
        }
        return sum;
    }

    const golden::AttentionProblem& problem_;
    const golden::AttentionProblem& by_slot_;
    const CacheReading& right_;
    std::span<const double> actual_;
    std::vector<Row> rows_;
};

class PagedSample final : public RowSample {
  public:
    PagedSample(const PagedCache& cache, const Inputs& inputs, int rank, int64_t request, AttentionView view,
                std::span<const int64_t> rows)
        : cache_(cache),
          inputs_(inputs),
          rank_(rank),
          request_(request),
          reading_(cache.reading(inputs, rank, request)),
          view_(std::move(view)) {
        view_.other_answers = [this](std::span<const double> actual) { return misread_answers(actual); };
        view_ = view_of(reading_);
        right_ = sample_attention(view_, rows);
    }

    const std::vector<int64_t>& rows() const override { return right_->rows(); }

    Expectation expect(const golden::Arithmetic& arithmetic, bool values_only) const override {
        Expectation result = right_->expect(arithmetic, values_only);
        if (values_only || !arithmetic.rounded_cache) return result;
        CacheReading rounded = reading_;
        rounded.rounded_to = view_.problem.dtype;
        golden::allow_also(result, sample_attention(view_of(rounded), rows())->expect(arithmetic, false));
        return result;
    }

    Mistake likeliest_mistake(const Expectation& golden, std::span<const double> actual) const override {
        return right_->likeliest_mistake(golden, actual);
    }

  private:
    using Misreadings = std::vector<std::pair<std::string, CacheReading>>;

    AttentionView view_of(const CacheReading& reading) const {
        AttentionView view = view_;
        cache_.attach(inputs_, rank_, reading, view.problem);
        return view;
    }

    void add_wrong_scales(Misreadings& all) const {
        const auto add = [&](const char* text, double k_gain, double v_gain) {
            if (k_gain == reading_.k_gain && v_gain == reading_.v_gain) return;
            all.emplace_back(text, CacheReading{reading_.geometry, reading_.pages, k_gain, v_gain});
        };
        add("k_scale is not applied", 1, reading_.v_gain);
        add("v_scale is not applied", reading_.k_gain, 1);
        add("neither k_scale nor v_scale is applied", 1, 1);
        add("k_scale and v_scale are swapped", reading_.v_gain, reading_.k_gain);
        add("the values are multiplied by k_scale", reading_.k_gain, reading_.k_gain);
        add("the keys are multiplied by v_scale", reading_.v_gain, reading_.v_gain);
        if (!kernels::is_fp8(cache_.format())) return;
        for (const double gain : {2.0, 0.5}) {
            add(gain > 1 ? "the codes are read as twice their values, as if fnuz and OCP's fp8 were mixed up"
                         : "the codes are read as half their values, as if fnuz and OCP's fp8 were mixed up",
                gain * reading_.k_gain, gain * reading_.v_gain);
        }
    }

    void add_wrong_places(Misreadings& all, std::span<const double> actual) const {
        const PageGeometry& geometry = reading_.geometry;
        CacheReading& transposed =
            all.emplace_back(fmt::format("the cache is read as {}", geometry.heads_first ? "NHD" : "HND"), reading_)
                .second;
        transposed.geometry.heads_first = !geometry.heads_first;
        if (reading_.pages.empty()) return;
        CacheReading& in_order =
            all.emplace_back("the table is ignored: a request's pages are taken to follow its first", reading_).second;
        std::iota(in_order.pages.begin(), in_order.pages.end(), reading_.pages[0]);
        for (int64_t& page : in_order.pages) page %= geometry.pages;

        if (CacheReading of_first = cache_.reading(inputs_, rank_, 0); of_first.pages.size() >= reading_.pages.size()) {
            all.emplace_back("the request reads the first request's row of the table", std::move(of_first));
        }

        if (geometry.pages * geometry.size * view_.problem.head_dim > kMostSearchedValues) return;
        CacheReading every_page = reading_;
        every_page.pages.resize(geometry.pages);
        std::iota(every_page.pages.begin(), every_page.pages.end(), 0);
        const auto [entry, page] = PageSearch(view_, view_of(every_page).problem, reading_, rows(), actual).run();
        all.emplace_back(fmt::format("a wrong page: entry {} of request {} is read from page {}, and not from page {}",
                                     entry, request_, page, reading_.pages[entry]),
                         reading_)
            .second.pages[entry] = page;
    }

    std::vector<OtherAnswer> misread_answers(std::span<const double> actual) const {
        Misreadings all;
        add_wrong_scales(all);
        add_wrong_places(all, actual);
        std::vector<OtherAnswer> answers;
        for (const auto& [text, reading] : all) {
            answers.push_back({text, sample_attention(view_of(reading), rows())->expect({}, true).exact});
        }
        return answers;
    }

    const PagedCache& cache_;
    const Inputs& inputs_;
    int rank_;
    int64_t request_;
    CacheReading reading_;
    AttentionView view_;
    std::unique_ptr<RowSample> right_;
};

}  // namespace

std::unique_ptr<RowSample> sample_paged(const PagedCache& cache, const Inputs& inputs, int rank, int64_t request,
                                        AttentionView view, std::span<const int64_t> rows) {
    return std::make_unique<PagedSample>(cache, inputs, rank, request, std::move(view), rows);
}

}  // namespace rankcheck
