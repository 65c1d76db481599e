#include "job/forecast.h"

#include <boost/algorithm/string/join.hpp>

#include "job/selection.h"

namespace rankcheck {
namespace {

// A probe's size is doubled until it takes this long, so that fixed costs no longer matter.
constexpr double kProbeSeconds = 0.15;

StepCosts amounts_of(const Plan& plan) {
    double inputs = 0;
    for (const InputSpec& spec : plan.op().inputs(0)) inputs += static_cast<double>(elements(spec.shape));
    double outputs = 0;
    for (const OutputSpec& spec : plan.outputs(0)) outputs += static_cast<double>(elements(spec.shape));
    const Work work = plan.op().work(0);
    return {inputs, work.flops + work.bytes, work.golden_cost(), inputs + outputs};
}

struct ProbeCase {
    Selection selection;
    std::string grown_key;
};

ProbeCase probe_for(const Plan& plan, int ranks) {
    if (plan.type().probe == nullptr) {
        could_not_run("{} cannot be forecast: its operator has no probe", plan.source().subject());
    }
    const TimingProbe small = plan.op().has_gradients() ? gradient_probe(ranks) : plan.type().probe(ranks);
    ProbeCase probe{{.op = small.op, .settings = small.settings}, small.grown_key};
    for (const std::string& key : concatenated<std::string>({{"dtype"}, small.kept_keys})) {
        if (const Value* value = plan.resolved().find(key)) {
            probe.selection.settings.push_back(fmt::format("{}={}", key, value->toml()));
        }
    }
    for (const Value& declared : plan.source().arithmetic.items) {
        probe.selection.settings.push_back(fmt::format("arithmetic.{}={}", declared.key, declared.toml()));
    }
    return probe;
}

}  // namespace

StepCosts Forecast::probe(const Plan& plan) {
    const auto [selection, grown_key] = probe_for(plan, control_.size() % plan.ranks() == 0 ? plan.ranks() : 1);
    const auto [known, is_new] = rates_.try_emplace(selection.op + boost::join(selection.settings, " "));
    if (!is_new) return known->second;
    for (int64_t size = 8;; size *= 2) {
        Selection sized = selection;
        sized.settings.push_back(fmt::format("{}={}", grown_key, size));
        std::vector<Plan> small;
        control_.together([&] { small = plan_cases(sized, control_.size()); });
        const auto time_once = [&] {
            const StepCosts own =
                CaseRun(control_, machine_.device(), machine_.transport(small[0].ranks()), small[0], small[0].op(), {})
                    .seconds();
            const std::vector<double> all = control_.largest({own.inputs, own.run, own.golden, own.verdict});
            return StepCosts{all[0], all[1], all[2], all[3]};
        };
        if (time_once().sum() < kProbeSeconds) continue;
        // The first run of a kernel also loads it.
        const StepCosts took = time_once();
        if (took.sum() < kProbeSeconds / 2) continue;
        const StepCosts amounts = amounts_of(small[0]);
        return known->second = {took.inputs / amounts.inputs, took.run / amounts.run, took.golden / amounts.golden,
                                took.verdict / amounts.verdict};
    }
}

StepCosts Forecast::seconds(const Plan& plan) {
    const StepCosts rates = probe(plan);
    const StepCosts amounts = amounts_of(plan);
    return {rates.inputs * amounts.inputs, rates.run * amounts.run, rates.golden * amounts.golden,
            rates.verdict * amounts.verdict};
}

}  // namespace rankcheck
