#include "golden/rmsnorm.h"

#include <cfloat>

#include "core/parallel.h"
#include "golden/arithmetic.h"

namespace rankcheck::golden {
namespace {

// The most that rounding moves a value that is within `doubt` of `value`. Infinite if it may overflow.
double rounding_near(DType dtype, double value, double doubt) {
    if (!(std::abs(value) + doubt <= info(dtype).max)) return HUGE_VAL;
    return std::min(half_step_at(dtype, std::abs(value) + doubt), std::abs(round_to(dtype, value) - value) + doubt);
}

class NormedRow {
  public:
    NormedRow(const RmsNormProblem& problem, int64_t row, RmsNormGolden& result)
        : problem_(problem),
          residual_(result.residual),
          out_(result.out),
          row_(row),
          hidden_(std::ssize(problem.weight)),
          first_(row * hidden_),
          has_noise_(!problem.sum.noise.empty()) {}

    void add_residual() {
        for (int64_t at = first_; at < first_ + hidden_; ++at) {
            double moved = rounding_near(residual_.dtype, residual_.reference()[at], residual_.bound[at]);
            residual_.exact[at] += problem_.residual[at];
            if (!residual_.model.empty()) residual_.model[at] += problem_.residual[at];
            moved += kFp32Roundoff * (std::abs(residual_.reference()[at]) + residual_.bound[at] + moved);
            residual_.bound[at] += moved;
            if (has_noise_ && moved < HUGE_VAL) residual_.drift[at] += moved;
        }
    }

    // The kernel may have gone on with any value that rounds to the stored one.
    void take_stored_residual() {
        for (int64_t at = first_; at < first_ + hidden_; ++at) {
            residual_.bound[at] = half_step_at(residual_.dtype, std::abs(residual_.exact[at]));
        }
        may_round_ = false;
    }

    void normalise() {
        write_values(residual_.exact, out_.exact);
        if (!out_.model.empty()) write_values(residual_.model, out_.model);
        // A row's own errors move its mean square, and so its gain. Their noise mostly averages out in that.
        std::vector<double> rounding(hidden_);
        double worst = 0;
        double lean = 0;
        double variance = 0;
        for (int64_t i = 0, at = first_; i < hidden_; ++i, ++at) {
            const double size = std::abs(residual_.reference()[at]);
            if (may_round_) rounding[i] = rounding_near(out_.dtype, residual_.reference()[at], residual_.bound[at]);
            const auto of_square = [size](double error) { return error * (2 * size + error); };
            worst += of_square(residual_.bound[at] + rounding[i]);
            if (!has_noise_) continue;
            lean += of_square(residual_.drift[at] + rounding[i]) + std::pow(residual_.noise[at], 2);
            variance += std::pow(2 * size * residual_.noise[at], 2);
        }
        const double squares = squares_of(residual_.reference());
        if (!(worst < squares && squares + worst < FLT_MAX && squares > static_cast<double>(hidden_) * 0x1p-100)) {
            std::fill_n(&out_.bound[first_], hidden_, HUGE_VAL);
            return;
        }
        const double alike = has_noise_ ? static_cast<double>(hidden_) / residual_.freedom[row_] : 1;
        const double gain = gain_of(squares);
        const double worst_gain = gain_error(worst / squares);
        const double likely_gain = gain_error(std::min(worst, lean + 4 * std::sqrt(variance * alike)) / squares);
        for (int64_t i = 0, at = first_; i < hidden_; ++i, ++at) {
            const double size = std::abs(residual_.reference()[at]);
            const auto moved_by = [&](double own, double of_gain) {
                const double moved = gain * ((own + rounding[i]) * (1 + of_gain) + size * of_gain);
                return std::abs(weight(i)) * (moved + half_step_at(out_.dtype, gain * size + moved)) + kFp32Smallest;
            };
            out_.bound[at] = moved_by(residual_.bound[at], worst_gain);
            if (!has_noise_) continue;
            out_.drift[at] = moved_by(residual_.drift[at], likely_gain);
            out_.noise[at] = std::abs(weight(i)) * gain * (1 + likely_gain) * residual_.noise[at];
        }
    }

  private:
    double weight(int64_t i) const { return problem_.weight[i] + problem_.weight_offset; }
    double gain_of(double squares) const { return std::sqrt(static_cast<double>(hidden_) / squares); }

    // With eps, once for each of them.
    double squares_of(const std::vector<double>& values) const {
        double squares = 0;
        for (int64_t at = first_; at < first_ + hidden_; ++at) squares += values[at] * values[at] + problem_.eps;
        return squares;
    }

    void write_values(const std::vector<double>& residual, std::vector<double>& out) const {
        const double squares = squares_of(residual);
        const double gain = squares > 0 ? gain_of(squares) : 0;
        for (int64_t i = 0; i < hidden_; ++i) out[first_ + i] = residual[first_ + i] * gain * weight(i);
    }

    // From that share of the mean square, its sum in any order, a fast root and the last products.
    double gain_error(double share) const {
        return (1 + compound(hidden_ / 2 + 16, kFp32Roundoff)) / std::sqrt(1 - share) - 1;
    }

    const RmsNormProblem& problem_;
    Expectation& residual_;
    Expectation& out_;
    int64_t row_;
    int64_t hidden_;
    int64_t first_;
    bool has_noise_;
    bool may_round_ = true;  // the residual, beyond its bound
};

}  // namespace

RmsNormGolden rmsnorm(const RmsNormProblem& problem) {
    RmsNormGolden result{problem.sum, problem.sum};
    parallel_for(std::ssize(problem.residual) / std::ssize(problem.weight), [&](int64_t index) {
        NormedRow row(problem, index, result);
        row.add_residual();
        row.normalise();
    });
    return result;
}

Expectation rmsnorm_of_stored(const RmsNormProblem& problem) {
    RmsNormGolden result{problem.sum, problem.sum};
    result.residual.bound = result.out.bound = std::vector<double>(problem.sum.exact.size());
    parallel_for(std::ssize(problem.sum.exact) / std::ssize(problem.weight), [&](int64_t index) {
        NormedRow row(problem, index, result);
        row.take_stored_residual();
        row.normalise();
    });
    return std::move(result.out);
}

}  // namespace rankcheck::golden
