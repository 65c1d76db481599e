// The mistakes in logic that attention kernels are known to make, tried on a few rows of a wrong output.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/error.h"
#include "core/parallel.h"
#include "ops/attention_sample.h"

namespace rankcheck {
namespace {

constexpr const char* kWrongStretches =
    "stretches of keys have wrong weights, as from a wrong merge of splits or a bias by position";

// How a mistaken kernel differs from a right one.
struct Logic {
    std::string text;
    std::function<Range(const SampledRow&)> span;
    std::function<double(double product, double bias)> score;
    double log_of_extra_weight = -HUGE_VAL;  // in the row sum alone
    std::function<double(double sink)> sink;
    std::vector<double> bias_gains;  // for each row
};

struct Answer {
    std::vector<double> out;
    std::vector<double> lse;  // of each row
};

class MistakeSearch {
  public:
    MistakeSearch(const AttentionView& view, const std::vector<SampledRow>& rows, const Expectation& golden,
                  std::span<const double> actual)
        : view_(view), problem_(view.problem), rows_(rows), actual_(actual), dim_(problem_.value_dim()) {
        for (size_t i = 0; i < actual.size(); ++i) {
            // The output's rounding keeps a mistaken answer from counting as a misfit where the right one is tiny.
            const double step = unit_roundoff(golden.dtype) * std::abs(actual[i]) + smallest_subnormal(golden.dtype);
            const double usual = golden.noise[i] + golden.drift[i] + step / 2;
            weights_.push_back(std::isfinite(usual) ? 1 / usual / usual : 0);
        }
        right_ = answer_of({});
        error_ = misfit(right_.out);
    }

    RowSample::Mistake run(const std::vector<OtherAnswer>& others) {
        if (!(error_ > 0 && error_ < HUGE_VAL)) return {};
        try_edges();
        for (const OtherAnswer& other : others) weigh(other.mistake, other.out);
        try_masks_and_caps();
        if (!problem_.sinks.empty()) try_sinks();
        if (!best_.fits && view_.only_alibi) try_slopes();
        if (!best_.fits) try_one_key();
        if (!best_.fits) try_stretches();
        if (!best_.fits) try_common_stretches();
        const double left_by_keys = 1 - best_.explained;
        if (!best_.fits) try_padding();
        if (!best_.fits) try_cap_sizes();
        // A cap or one key can pass for a small change of scale, so the nearer of them is named.
        if (!best_.fits || best_.explained < 0.9) try_scales();
        if (!best_.fits) try_row_gains();
        // Some roundings look much like a gain or a scale, so those count only if they fit. A mistake in the keys is
        // likely if it explains most of the error, and about as well as they do.
        best_.likely = left_by_keys < std::min(0.5, 2 * (1 - best_.explained));
        return best_;
    }

  private:
    double capped(double score) const {
        return problem_.softcap > 0 ? problem_.softcap * std::tanh(score / problem_.softcap) : score;
    }

    Answer answer_of(const Logic& logic) const {
        Answer answer{std::vector<double>(actual_.size()), std::vector<double>(rows_.size())};
        parallel_for(std::ssize(rows_), [&](int64_t index) {
            const SampledRow& row = rows_[index];
            const Range span = logic.span ? logic.span(row) : row.span;
            const int64_t first = std::max<int64_t>(span.begin, 0);
            std::vector<double> scores;
            const double sink = logic.sink ? logic.sink(row.sink) : row.sink;
            const double bias_gain = logic.bias_gains.empty() ? 1 : logic.bias_gains[index];
            double top = std::max(logic.log_of_extra_weight, sink);
            for (int64_t key = first; key < std::min(span.end, problem_.kv_len); ++key) {
                scores.push_back(logic.score ? logic.score(row.products[key], row.bias[key])
                                             : capped(problem_.scale * row.products[key]) + bias_gain * row.bias[key]);
                top = std::max(top, scores.back());
            }
            answer.lse[index] = top;
            if (top == -HUGE_VAL) return;
            double* out = &answer.out[index * dim_];
            double sum = std::exp(logic.log_of_extra_weight - top) + std::exp(sink - top);
            for (int64_t j = 0; j < std::ssize(scores); ++j) {
                const double weight = std::exp(scores[j] - top);
                const float* v = &row.kv->v[(first + j) * dim_];
                sum += weight;
#pragma omp simd
                for (int64_t d = 0; d < dim_; ++d) out[d] += weight * v[d];
            }
            for (int64_t d = 0; d < dim_; ++d) out[d] /= sum;
            answer.lse[index] += std::log(sum);
        });
        return answer;
    }

    // The sum of first * second in units of the usual error, over some elements.
    template <class First, class Second>
    double inner(Range elements, const First& first, const Second& second) const {
        double sum = 0;
        for (int64_t i = elements.begin; i < elements.end; ++i) sum += weights_[i] * first(i) * second(i);
        return sum;
    }

    Range all() const { return {0, std::ssize(actual_)}; }
    Range row_at(int64_t index) const { return {index * dim_, (index + 1) * dim_}; }
    double error_at(int64_t i) const { return actual_[i] - right_.out[i]; }

    double misfit(const std::vector<double>& out) const {
        const auto left = [&](int64_t i) { return actual_[i] - out[i]; };
        return inner(all(), left, left) / static_cast<double>(actual_.size());
    }

    // A right answer's misfit is about 1 or less. A large mistake changes the limits too, so it may leave more.
    void weigh(const std::string& text, const std::vector<double>& out) {
        const double left = misfit(out);
        if (!(1 - left / error_ > best_.explained)) return;
        best_ = {text, 1 - left / error_, left < std::max(std::min(1.5, error_ / 2), error_ / 1000)};
    }

    void consider(const Logic& logic) { weigh(logic.text, answer_of(logic).out); }

    void try_edges() {
        const int64_t keys = problem_.kv_len;
        const auto moved = [](int64_t left, int64_t right) {
            return [=](const SampledRow& row) { return Range{row.span.begin + left, row.span.end + right}; };
        };
        const std::vector<Logic> all = {
            {"each query sees one key too many on the right: the causal or window edge is off by one", moved(0, 1)},
            {"each query misses its last key: the causal or window edge, or the length, is off by one", moved(0, -1)},
            {"each query sees one key too many on the left: the window is off by one", moved(-1, 0)},
            {"each query misses its first key: the window is off by one, or the keys start late", moved(1, 0)},
            {"the window is one key too wide on both sides", moved(-1, 1)},
            {"each query's keys are shifted by one to the right", moved(1, 1)},
            {"each query's keys are shifted by one to the left", moved(-1, -1)},
            {view_.top_left ? "the mask is aligned bottom-right, and not top-left"
                            : "the mask is aligned top-left, and not bottom-right",
             [](auto& row) { return row.realigned_span; }},
            {"each query sees a sliding window as long as a chunk, and not its own chunk",
             [chunk = view_.chunk](auto& row) {
                 return chunk > 0 ? Range{row.span.end - chunk, row.span.end} : row.span;
             }},
            {"a full last page is taken for an empty one",
             moved(0, view_.page_size > 1 && keys % view_.page_size == 0 ? -view_.page_size : 0)},
            {"a last page that is not full is left out", moved(0, view_.page_size > 1 ? -(keys % view_.page_size) : 0)},
            {"the left edge of the window or the sequence is ignored",
             [](auto& row) {
                 return Range{0, row.span.end};
             }},
            {"keys beyond the right edge are attended: the causal mask, the window or the padding is ignored",
             [=](auto& row) {
                 return Range{row.span.begin, keys};
             }},
            {"every key is attended: the window or the sequences' bounds are ignored", [=](auto&) {
                 return Range{0, keys};
             }}};
        for (const Logic& logic : all) {
            const auto changes = [&](const SampledRow& row) {
                const Range span = logic.span(row);
                return std::max<int64_t>(span.begin, 0) != row.span.begin || std::min(span.end, keys) != row.span.end;
            };
            if (std::ranges::any_of(rows_, changes)) consider(logic);
        }
    }

    void try_masks_and_caps() {
        const double scale = problem_.scale;
        const auto with_scores = [this](const std::string& text, decltype(Logic::score) score) {
            consider({text, {}, std::move(score)});
        };
        if (problem_.bias) {
            with_scores(view_.bias_name + " is ignored, so the keys that it hides or lowers are attended",
                        [&](double product, double) { return capped(scale * product); });
            with_scores(view_.bias_name + " is added before the scale",
                        [&](double product, double bias) { return capped(scale * product) + std::abs(scale) * bias; });
        }
        if (problem_.softcap == 0) return;
        with_scores("the soft cap is not applied", [&](double product, double bias) { return scale * product + bias; });
        with_scores("the soft cap is applied before the scale",
                    [&](double product, double bias) { return scale * capped(product) + bias; });
        with_scores("the soft cap is applied after " + view_.bias_name,
                    [&](double product, double bias) { return capped(scale * product + bias); });
    }

    void try_sinks() {
        consider({.text = "the sink is left out", .sink = [](double) { return -HUGE_VAL; }});
        consider({.text = "the sink counts twice", .sink = [](double sink) { return sink + std::numbers::ln2; }});
        consider(
            {.text = "the sink is scaled like a score", .sink = [this](double sink) { return sink * problem_.scale; }});
        consider({.text = "the sink is taken as a logit in base 2",
                  .sink = [](double sink) { return sink * std::numbers::ln2; }});
    }

    // Each row has a factor of its own on its slope. The search halves its steps, on the factor's logarithm.
    void try_slopes() {
        std::vector<double> gains(rows_.size(), 1);
        std::vector<double> least(rows_.size(), HUGE_VAL);
        const auto try_times = [&](double factor, std::vector<double> tried) {
            for (double& gain : tried) gain *= factor;
            const std::vector<double> out = answer_of({.bias_gains = tried}).out;
            const auto left = [&](int64_t i) { return actual_[i] - out[i]; };
            for (int64_t row = 0; row < std::ssize(rows_); ++row) {
                const double own = inner(row_at(row), left, left);
                if (own < least[row]) std::tie(least[row], gains[row]) = std::pair(own, tried[row]);
            }
        };
        for (int power = -8; power <= 8; ++power) try_times(std::exp2(power), std::vector<double>(rows_.size(), 1));
        for (int halvings = 1; halvings <= 10; ++halvings) {
            for (const double side : {-1, 1}) try_times(std::exp2(std::ldexp(side, -halvings)), gains);
        }
        if (dim_ < 16 || std::abs(gains[0] - 1) < 0.02) return;
        consider(
            {.text = fmt::format("ALiBi has other slopes, as if made for other heads: {:.3g} times the given one in "
                                 "the worst row",
                                 gains[0]),
             .bias_gains = gains});
    }

    void try_cap_sizes() {
        for (const double cap : {5.0, 10.0, 20.0, 30.0, 50.0, 100.0}) {
            if (cap == problem_.softcap) continue;
            consider(
                {fmt::format("the scores have a soft cap of {}", cap), {}, [this, cap](double product, double bias) {
                     return cap * std::tanh(problem_.scale * product / cap) + bias;
                 }});
        }
    }

    double gain_of(int64_t row) const {
        const auto golden = [this](int64_t i) { return right_.out[i]; };
        return inner(row_at(row), golden, [this](int64_t i) { return actual_[i]; }) /
               inner(row_at(row), golden, golden);
    }

    // Keys and values of zero add the same weight to every row's sum. Each row that has shrunk gives an estimate of it.
    void try_padding() {
        for (int64_t row = 0, tried = 0; row < std::ssize(rows_) && tried < 3; ++row) {
            const double gain = gain_of(row);
            if (!(gain < 1 && gain > -1e-3)) continue;
            ++tried;
            const double extra =
                gain > 0 ? right_.lse[row] + std::log(1 / gain - 1) : std::max(0.0, right_.lse[row] + 20);
            const bool at_cap = problem_.softcap > 2 && std::abs(extra + problem_.softcap - 3) < 4;
            if (!at_cap && extra < -1) continue;
            consider({at_cap ? "the soft cap is applied after the mask, so padding keys count with the lowest score"
                             : "padding is attended: keys of zeros count in each row's sum",
                      {},
                      {},
                      extra});
        }
    }

    void try_scales() {
        const auto scaled = [this](double scale) {
            return Logic{fmt::format("the scores are scaled by {:.4g}, and not by {:.4g}", scale, problem_.scale),
                         {},
                         [this, scale](double product, double bias) { return capped(scale * product) + bias; }};
        };
        const auto dim = static_cast<double>(problem_.head_dim);
        double scale = problem_.scale;
        double least = error_;
        for (const double start : {1.0, 1 / dim, 1 / std::sqrt(dim), problem_.scale * std::numbers::log2e,
                                   problem_.scale * std::numbers::ln2}) {
            if (const double left = misfit(answer_of(scaled(start)).out); left < least) {
                std::tie(scale, least) = std::pair(start, left);
            }
        }
        // Gauss-Newton steps, on the logarithm of the scale.
        for (int step = 0; step < 4; ++step) {
            constexpr double kNudge = 1e-4;
            const std::vector<double> here = answer_of(scaled(scale)).out;
            const std::vector<double> near = answer_of(scaled(scale * (1 + kNudge))).out;
            const auto slope = [&](int64_t i) { return (near[i] - here[i]) / kNudge; };
            const double move =
                inner(all(), slope, [&](int64_t i) { return actual_[i] - here[i]; }) / inner(all(), slope, slope);
            if (!(std::abs(move) > kNudge)) break;
            scale *= std::exp(std::clamp(move, -1.0, 1.0));
        }
        if (std::abs(scale / problem_.scale - 1) > 5e-4) consider(scaled(scale));
    }

    // In each row, the one key that explains the most if it is left out, counted twice, or seen though it is hidden.
    void try_one_key() {
        std::vector<double> out = right_.out;
        std::string text;
        for (int64_t index = 0; index < std::ssize(rows_); ++index) {
            const SampledRow& row = rows_[index];
            double most = 0;
            for (int64_t key = 0; key < problem_.kv_len; ++key) {
                const bool seen = row.span.holds(key) && row.bias[key] > -1e4;
                const double p = std::exp(capped(problem_.scale * row.products[key]) + (seen ? row.bias[key] : 0) -
                                          right_.lse[index]);
                const auto pull = [&](int64_t i) { return row.kv->v[key * dim_ + i - index * dim_] - right_.out[i]; };
                const double along = inner(row_at(index), pull, [this](int64_t i) { return error_at(i); });
                const bool dropped = seen && along < 0;
                const double share = dropped ? -p / (1 - p) : p / (1 + p);
                const double gained = share * (2 * along - share * inner(row_at(index), pull, pull));
                if (!(gained > most)) continue;
                most = gained;
                for (int64_t i = index * dim_; i < (index + 1) * dim_; ++i) out[i] = right_.out[i] + share * pull(i);
                if (index > 0) continue;
                text = fmt::format("one key {}: key {} in the worst row",
                                   dropped ? "is left out"
                                   : seen  ? "counts twice"
                                           : "is attended though it is hidden",
                                   key);
            }
        }
        if (!text.empty()) weigh(text, out);
    }

    struct Pulls {
        std::vector<std::vector<double>> of_stretch;
        double squared_probability = 0;
    };

    // What each of `count` stretches of `keys` adds to a row's output.
    Pulls pulls_of_stretches(int64_t index, Range keys, int64_t count) const {
        const SampledRow& row = rows_[index];
        Pulls pulls{{static_cast<size_t>(count), std::vector<double>(dim_)}};
        for (int64_t key = row.span.begin; key < row.span.end; ++key) {
            const double p = std::exp(capped(problem_.scale * row.products[key]) + row.bias[key] - right_.lse[index]);
            std::vector<double>& pull = pulls.of_stretch[(key - keys.begin) * count / keys.size()];
            for (int64_t d = 0; d < dim_; ++d) {
                pull[d] += p * (row.kv->v[key * dim_ + d] - right_.out[index * dim_ + d]);
            }
            pulls.squared_probability += p * p;
        }
        return pulls;
    }

    // One step or one slope in the weights, the same in every row. That can be told even where rows have few keys.
    void try_common_stretches() {
        constexpr int64_t kStretches = 16;
        std::vector<double> step(actual_.size());
        std::vector<double> slope(actual_.size());
        std::vector<Pulls> pulls;
        for (int64_t index = 0; index < std::ssize(rows_); ++index) {
            pulls.push_back(pulls_of_stretches(index, {0, problem_.kv_len}, kStretches));
        }
        const auto fit = [&](const std::vector<double>& shape) {
            const auto of = [&](int64_t i) { return shape[i]; };
            const double share = inner(all(), of, [this](int64_t i) { return error_at(i); }) / inner(all(), of, of);
            std::vector<double> out = right_.out;
            for (size_t i = 0; i < out.size(); ++i) out[i] += share * shape[i];
            weigh(kWrongStretches, out);
        };
        for (int64_t stretch = 0; rows_.size() > 2 && stretch + 1 < kStretches; ++stretch) {
            for (int64_t i = 0; i < std::ssize(step); ++i) {
                slope[i] += step[i] += pulls[i / dim_].of_stretch[stretch][i % dim_];
            }
            fit(step);
        }
        fit(slope);
    }

    // A least-squares fit, by Gram-Schmidt. By chance it explains an eighth of an error.
    void try_stretches() {
        std::vector<double> out = right_.out;
        for (int64_t index = 0; dim_ >= 16 && index < std::ssize(rows_); ++index) {
            Pulls found = pulls_of_stretches(index, rows_[index].span, dim_ / 8);
            std::vector<std::vector<double>>& pulls = found.of_stretch;
            // Where a few keys hold a row's weight, any error lies along theirs.
            if (found.squared_probability * static_cast<double>(pulls.size()) > 1) continue;
            const auto of = [&](const std::vector<double>& pull) {
                return [&](int64_t i) { return pull[i - index * dim_]; };
            };
            // The pulls add up to zero, so the last says nothing new.
            for (size_t first = 0; first + 1 < pulls.size(); ++first) {
                const double size = inner(row_at(index), of(pulls[first]), of(pulls[first]));
                if (!(size > 0)) continue;
                const double share =
                    inner(row_at(index), of(pulls[first]), [&](int64_t i) { return actual_[i] - out[i]; }) / size;
                for (int64_t d = 0; d < dim_; ++d) out[index * dim_ + d] += share * pulls[first][d];
                for (std::vector<double>& later : std::span(pulls).subspan(first + 1)) {
                    const double overlap = inner(row_at(index), of(pulls[first]), of(later)) / size;
                    for (int64_t d = 0; d < dim_; ++d) later[d] -= overlap * pulls[first][d];
                }
            }
        }
        weigh(kWrongStretches, out);
    }

    void try_row_gains() {
        std::vector<double> out = right_.out;
        const auto golden = [this](int64_t i) { return right_.out[i]; };
        const double common =
            inner(all(), golden, [this](int64_t i) { return actual_[i]; }) / inner(all(), golden, golden);
        for (double& value : out) value *= common;
        if (rows_.size() > 2) {
            weigh(fmt::format("a wrong gain: the worst rows are {:.4g} times the golden", common), out);
        }
        if (best_.fits) return;
        out = right_.out;
        for (int64_t index = 0; index < std::ssize(rows_); ++index) {
            const double gain = gain_of(index);
            for (int64_t i = index * dim_; std::isfinite(gain) && i < (index + 1) * dim_; ++i) out[i] *= gain;
        }
        // Any error of a short row is a gain.
        if (dim_ >= 16) weigh("each row is off by a factor of its own, as if its sum of weights were wrong", out);
    }

    const AttentionView& view_;
    const golden::AttentionProblem& problem_;
    const std::vector<SampledRow>& rows_;
    std::span<const double> actual_;
    int64_t dim_;
    std::vector<double> weights_;
    Answer right_;
    double error_ = 0;
    RowSample::Mistake best_;
};

}  // namespace

RowSample::Mistake likeliest_attention_mistake(const AttentionView& view, const std::vector<SampledRow>& rows,
                                               const std::vector<OtherAnswer>& others, const Expectation& golden,
                                               std::span<const double> actual) {
    return MistakeSearch(view, rows, golden, actual).run(others);
}

}  // namespace rankcheck
