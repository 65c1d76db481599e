// A run's results as they come in: on the terminal, and in results.csv and summary.json after each case.
#pragma once

#include <string>

#include "report/result.h"

namespace rankcheck {

// With the start time and the versions of rankcheck and HDF5.
RunInfo start_run_info(const Names& command);

class Ledger {
  public:
    // Claims the folder. Its summary.json says "error" until finish(), so a killed run never reads as a pass.
    Ledger(const std::string& wanted_folder, RunInfo info, const Names& case_names);

    const std::string& folder() const { return folder_; }

    void add(CaseResult result);

    // A `doubt` is why the run proves nothing even if every case passed.
    ExitCode finish(const std::string& doubt = "");

    // For a run that ends early. Never throws, since `error` is the one to report.
    void abandon(const Error& error) noexcept;

  private:
    void save() const;

    RunResult run_;
    std::string folder_;
    std::string csv_;
    size_t name_width_ = 4;
};

}  // namespace rankcheck
