#include "trial/variants.h"

#include <algorithm>
#include <cmath>

#include "check/rank_check.h"
#include "core/convert.h"
#include "ops/declarations.h"

namespace rankcheck {
namespace {

// The defaults of torch.testing.assert_close.
double allclose_ratio(const Expectation& expectation, std::span<const double> actual) {
    constexpr double kAtol = 1e-5;
    const double rtol = expectation.dtype == DType::Bf16 ? 1.6e-2 : expectation.dtype == DType::Fp16 ? 1e-3 : 1.3e-6;
    std::vector<double> rounded = expectation.reference_beside(actual);
    round_array(expectation.dtype, rounded, rounded);
    double worst = 0;
    for (size_t i = 0; i < actual.size(); ++i) {
        const double reference = rounded[i];
        if (actual[i] == reference) continue;
        const double ratio = std::abs(actual[i] - reference) / (kAtol + rtol * std::abs(reference));
        worst = std::isnan(ratio) ? HUGE_VAL : std::max(worst, ratio);
    }
    return worst;
}

class VariantRuns {
  public:
    VariantRuns(const Plan& plan, const VariantSite& site)
        : plan_(plan),
          site_(site),
          inputs_(plan.inputs(site.seed, site.job_rank)),
          rules_{.table = site.table, .explain = false} {}

    std::vector<Observation> run() {
        site_.team.together([&] {
            own_ = read_inputs(inputs_, site_.transport.rank());
            golden_ = plan_.expect(inputs_, site_.transport.rank());
        });
        execute(plan_.type().baseline ? &*plan_.type().baseline : nullptr);
        for (const auto& [name, expectation] : golden_) {
            baseline_errors_[name] = measure(expectation, actual_.at(name)).max_ae;
        }

        execute(nullptr);
        const std::vector<Trial::Step> steps = trial_->steps();
        const OutputValues right = actual_;
        const Observation as_built = observe(Observation::Kind::Right, nullptr);
        std::vector<Observation> result{as_built};
        for (const Fault& fault : faults()) {
            if (!fault.in_selftest() || !applies_to(fault, plan_.type())) continue;
            const bool here = fault.harmless || site_.job_rank == 0;
            const auto fits = [&](const Trial::Step& step) { return fault.fits(step.call, plan_.dtype()); };
            if (!anywhere(here && (!fault.fits || std::any_of(steps.begin(), steps.end(), fits)))) continue;
            execute(here ? &fault : nullptr);
            if (anywhere(!damage_.empty() || actual_ != right)) {
                result.push_back(observe(fault.harmless ? Observation::Kind::Right : Observation::Kind::Wrong, &fault));
            } else if (fault.harmless) {
                result.emplace_back(as_built).fault = &fault;
            }
        }
        if (site_.with_profiles) observe_profiles(steps, result);
        std::erase_if(actual_, [this](const auto& output) { return !golden_.contains(output.first); });
        for (auto& [name, values] : actual_) std::fill(values.begin(), values.end(), 0);
        damage_.clear();
        result.push_back(observe(Observation::Kind::Zeros, nullptr));
        return result;
    }

  private:
    void observe_profiles(const std::vector<Trial::Step>& steps, std::vector<Observation>& result) {
        for (const Profile& profile : profiles()) {
            const bool gradients = plan_.op().has_gradients();
            if (!profile.covers(plan_.type().name, gradients)) continue;
            Keys keys(profile.table(plan_.dtype(), gradients), profile.name);
            const Fault model = plan_.type().model(read_arithmetic(keys, plan_.dtype()));
            const auto fits = [&](const Trial::Step& step) { return model.fits(step.call, plan_.dtype()); };
            if (!anywhere(std::ranges::any_of(steps, fits))) continue;
            execute(&model);
            result.push_back(observe(Observation::Kind::Profile, nullptr));
            result.back().profile = &profile;
            trial_.reset();
        }
    }

    bool anywhere(bool own) const { return site_.team.largest({own ? 1.0 : 0.0})[0] > 0; }

    void execute(const Fault* fault) {
        site_.team.together(
            [&] { trial_.emplace(plan_, plan_.op(), own_, site_.device, site_.transport, std::vector{fault}); });
        site_.team.together_talking([&] { trial_->run(); });
        site_.team.together([&] {
            actual_ = trial_->read_outputs();
            damage_ = trial_->damage();
        });
    }

    // For each rule, the largest ratio of error to limit among the outputs.
    std::vector<double> rule_ratios(const std::vector<Assessment>& rows) const {
        std::vector<double> ratios(kRuleCount);
        const auto note = [&ratios](Rule rule, double ratio) {
            ratios[rule] = std::isnan(ratio) ? HUGE_VAL : std::max(ratios[rule], ratio);
        };
        for (const Assessment& row : rows) {
            const Expectation& expectation = golden_.at(row.output);
            const Verdict& verdict = row.verdict;
            const double ours = verdict.ratios.largest();
            note(kOurs, damage_.empty() && (verdict.status == Status::Pass || ours > 1) ? ours : HUGE_VAL);
            note(kTable,
                 rules_.table.limit(plan_.type().name, expectation.dtype, plan_.format()).ratio(verdict.metrics));
            note(kTorch, allclose_ratio(expectation, actual_.at(row.output)));
            note(kFlash, verdict.metrics.max_ae / (2 * baseline_errors_.at(row.output) + 1e-5));
        }
        return ratios;
    }

    Observation observe(Observation::Kind kind, const Fault* fault) const {
        const std::vector<Assessment> rows = check_rank(plan_, inputs_, site_.job_rank, golden_, actual_, rules_);
        const Metrics& metrics = rows.front().verdict.metrics;
        const Expectation& expectation = golden_.at(rows.front().output);
        std::vector<double> figures = rule_ratios(rows);
        for (const double figure : {metrics.mae, metrics.max_ae, metrics.rel_mae, 1 - metrics.cos_sim,
                                    relative_l2(expectation.reference(), expectation.exact)}) {
            figures.push_back(std::isnan(figure) ? HUGE_VAL : figure);
        }
        figures = site_.team.largest(figures);
        return {kind,       fault,      {figures[0], figures[1], figures[2], figures[3]},
                figures[4], figures[5], figures[6],
                figures[7], figures[8]};
    }

    const Plan& plan_;
    const VariantSite& site_;
    Inputs inputs_;
    Rules rules_;
    std::vector<HostInput> own_;
    Expectations golden_;
    std::map<std::string, double> baseline_errors_;
    std::optional<Trial> trial_;
    OutputValues actual_;
    Names damage_;
};

}  // namespace

std::vector<Observation> run_variants(const Plan& plan, const VariantSite& site) {
    return VariantRuns(plan, site).run();
}

}  // namespace rankcheck
