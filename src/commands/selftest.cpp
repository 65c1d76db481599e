#include "commands/selftest.h"

#include <algorithm>
#include <boost/algorithm/string/join.hpp>
#include <map>

#include "core/csv.h"
#include "io/file.h"
#include "io/out_folder.h"
#include "io/thresholds_file.h"
#include "job/job.h"
#include "trial/variants.h"

namespace rankcheck {
namespace {

struct Tally {
    int runs = 0;
    std::array<int, kRuleCount> rejected{};

    void add(const Observation& observation) {
        ++runs;
        for (size_t rule = 0; rule < kRuleCount; ++rule) rejected[rule] += observation.rejected_by(rule) ? 1 : 0;
    }
};

class Scoreboard {
  public:
    Scoreboard() {
        Names header = {"case_name", "variant", "kind"};
        for (const char* rule : kRuleNames) header.push_back(fmt::format("{}_ratio", rule));
        csv_ = csv_line(header);
    }

    void add(const std::string& case_name, const Observation& observation) {
        using Kind = Observation::Kind;
        const std::string variant = observation.fault != nullptr      ? observation.fault->name
                                    : observation.kind == Kind::Zeros ? "zeros"
                                                                      : "as built";
        (observation.kind == Kind::Zeros ? zeros_ : observation.kind == Kind::Right ? right_ : wrong_).add(observation);
        by_variant_[variant].add(observation);
        if (observation.kind == Kind::Zeros && !observation.rejected_by(kOurs)) {
            warnings_.push_back(fmt::format("warning: an all-zero output would pass {}", printable(case_name)));
        }
        if (observation.kind == Kind::Right && observation.rejected_by(kOurs)) {
            warnings_.push_back(fmt::format("{}: {} fails {}", observation.fault != nullptr ? "FALSE ALARM" : "FAIL",
                                            variant, printable(case_name)));
        }
        Names fields = {defuse(case_name), variant, observation.kind == Kind::Right ? "right" : "wrong"};
        for (const double ratio : observation.ratios) fields.push_back(fmt::format("{}", ratio));
        csv_ += csv_line(fields);
    }

    const std::string& csv() const { return csv_; }
    bool passed() const { return right_.rejected[kOurs] == 0 && missed(kOurs).empty(); }

    void print() const {
        const auto title = [](const char* text) {
            row(
                std::string("\n") + text, "cases", [](size_t rule) { return kRuleNames[rule]; }, 1);
        };
        const auto tally_row = [](const std::string& name, const Tally& tally) {
            row(name, tally.runs, [&](size_t rule) { return tally.rejected[rule]; });
        };
        title("fault, caught by");
        Names untried;
        for (const Fault& fault : faults()) {
            if (!fault.harmless && fault.in_selftest()) {
                tally_of(fault.name).runs > 0 ? tally_row(fault.name, tally_of(fault.name))
                                              : untried.push_back(fault.name);
            }
        }
        title("right, rejected by");
        tally_row("as built", tally_of("as built"));
        for (const Fault& fault : faults()) {
            if (fault.harmless) tally_row(fault.name, tally_of(fault.name));
        }
        const size_t tried = std::count_if(faults().begin(), faults().end(),
                                           [](const Fault& fault) { return !fault.harmless && fault.in_selftest(); }) -
                             untried.size();
        row(
            "\nin all", "of", [](size_t rule) { return kRuleNames[rule]; }, 1);
        row("faults caught", tried, [&](size_t rule) { return tried - missed(rule).size(); });
        row("faults missed", tried, [&](size_t rule) { return missed(rule).size(); });
        tally_row("faulty runs caught", wrong_);
        tally_row("false alarms", right_);
        row("all zeros would pass", zeros_.runs, [&](size_t rule) { return zeros_.runs - zeros_.rejected[rule]; });
        fmt::print("\n");
        for (const std::string& warning : warnings_) fmt::print("{}\n", warning);
        if (!untried.empty()) {
            fmt::print("not tried, since they changed no result of these cases on this many ranks: {}\n",
                       boost::join(untried, ", "));
        }
        if (!missed(kOurs).empty()) fmt::print("MISSED: {}\n", boost::join(missed(kOurs), ", "));
        fmt::print("{}: {} of {} faults caught, {} false alarms in {} right runs\n", passed() ? "PASS" : "FAIL",
                   tried - missed(kOurs).size(), tried, right_.rejected[kOurs], right_.runs);
    }

  private:
    template <class Count, class Cell>
    static void row(const std::string& name, Count count, const Cell& cell, int hidden = 0) {
        fmt::print("{:<{}} {:>6}", name, 22 + hidden, count);
        for (size_t rule = 0; rule < kRuleCount; ++rule) fmt::print(" {:>9}", cell(rule));
        fmt::print("\n");
    }

    Tally tally_of(const std::string& variant) const {
        const auto found = by_variant_.find(variant);
        return found != by_variant_.end() ? found->second : Tally{};
    }

    Names missed(size_t rule) const {
        Names names;
        for (const Fault& fault : faults()) {
            if (!fault.harmless && tally_of(fault.name).runs > 0 && tally_of(fault.name).rejected[rule] == 0) {
                names.push_back(fault.name);
            }
        }
        return names;
    }

    std::map<std::string, Tally> by_variant_;
    Tally right_;
    Tally wrong_;
    Tally zeros_;
    Names warnings_;
    std::string csv_;
};

}  // namespace

ExitCode selftest(Control& control, const SelftestOptions& options) {
    ThresholdTable table;
    control.together([&] { table = load_thresholds(options.thresholds); });
    const std::vector<Plan> plans =
        plan_job(control, options.selection,
                 fmt::format("{} {} {}", options.seed, options.machine.backend, options.machine.transport));
    if (control.rank() == 0) warn_of_unused_limits(table, plans);
    Machine machine(control, options.machine);
    machine.check_memory(plans, false);

    Scoreboard board;
    const bool writes = control.rank() == 0 && !options.out.empty();
    control.together([&] {
        if (writes) claim_out_folder(options.out, "selftest.csv", board.csv());
    });
    RunInfo info;
    machine.describe(info);
    if (control.rank() == 0) {
        fmt::print("selftest with injected faults: {} cases, {} ranks, backend {} ({}), transport {}, seed {}\n",
                   plans.size(), control.size(), info.backend, info.places[0].device, info.transport, options.seed);
        if (!info.note.empty()) fmt::print("note: {}\n", info.note);
        std::fflush(stdout);
    }

    const Team team{[&](const auto& step) { control.together(step); },
                    [&](const auto& step) { control.together_talking(step); },
                    [&](std::vector<double> own) { return control.largest(std::move(own)); }};
    for (const Plan& plan : plans) {
        const VariantSite site{team,           machine.device(), machine.transport(plan.ranks()),
                               control.rank(), options.seed,     table};
        for (const Observation& observation : run_variants(plan, site)) board.add(plan.name(), observation);
    }
    control.together([&] {
        if (control.rank() == 0) board.print();
        if (writes) write_text(options.out + "/selftest.csv", board.csv());
    });
    return board.passed() ? ExitCode::Pass : ExitCode::Wrong;
}

}  // namespace rankcheck
