// One case on every rank: its inputs, its run, its golden and its verdict.
#pragma once

#include "check/rank_check.h"
#include "comm/control.h"
#include "results/result.h"
#include "trial/trial.h"

namespace rankcheck {

// What a second run of the same inputs must give: the same bits, or only a pass.
enum class Rerun { Bits, Judge, Off };
const Names& rerun_names();

struct CaseSettings {
    uint64_t seed = 1;
    Rules rules;
    Injection injection;
    std::string goldens;  // the case's folder of stored ones, if they are reused
    Rerun rerun = Rerun::Off;
};

// A figure for each step of a case.
struct StepCosts {
    double inputs = 0;  // with their upload
    double run = 0;
    double golden = 0;
    double verdict = 0;

    double sum() const { return inputs + run + golden + verdict; }
};

// Every method but the accessors is collective.
class CaseRun {
  public:
    // `transport` is that of the case's group. `code` is the plan's operator or a plugin.
    CaseRun(Control& control, Device& device, Transport& transport, const Plan& plan, const Implementation& code,
            CaseSettings settings);

    // Its rows and suspects are on rank 0 only. It has no replay command yet.
    const CaseResult& result() const { return result_; }

    bool passed() const { return passed_; }  // on all ranks
    bool fault_applied() const { return fault_applied_; }
    const StepCosts& seconds() const { return seconds_; }  // of the first run

    // Writes this rank's HDF5 file. Talks to no other rank.
    void save(const std::string& case_folder, bool golden_only) const;

  private:
    // These kernels keep to their arithmetic and repeat their bits, so a looser check could only hide a fault.
    bool built_in() const { return &code_ == &plan_.op(); }

    void execute();
    void compute_golden();
    void judge_outputs();
    void compare_ranks(RankResult& row, const OutputSpec& output);
    bool failed_here() const;
    void gather_rows();
    void rerun();
    void find_suspects();

    Control& control_;
    Device& device_;
    const Plan& plan_;
    const Implementation& code_;
    CaseSettings settings_;
    Transport& transport_;
    Inputs inputs_;
    bool in_blocks_;  // then `actual_` stays empty, and so does `golden_` if the operator has row goldens
    std::vector<HostInput> own_;
    std::optional<Trial> trial_;
    Expectations golden_;
    OutputValues actual_;
    std::vector<RankResult> rows_;  // this rank's
    CaseResult result_;
    std::vector<Suspect> odd_ranks_;  // whose bits differ from their group's
    StepCosts seconds_;
    bool passed_ = false;
    bool fault_applied_ = false;
};

// `step`, with the case named in an error of the machine.
std::function<void()> in_case(const Plan& plan, std::function<void()> step);

}  // namespace rankcheck
