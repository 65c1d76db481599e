#include "run/ledger.h"

#include <algorithm>
#include <cstdio>

#include "core/version.h"
#include "io/file.h"
#include "io/hdf5_file.h"
#include "io/out_folder.h"
#include "report/printers.h"

namespace rankcheck {
namespace {

constexpr size_t kWidestName = 60;

void show(const std::string& text) {
    std::fputs(text.c_str(), stdout);
    std::fflush(stdout);
}

}  // namespace

RunInfo start_run_info(const Names& command) {
    return {.command = shell_line(command),
            .started = timestamp_now(),
            .versions = {{"rankcheck", kVersion}, {"hdf5", Hdf5File::library_version()}}};
}

Ledger::Ledger(const std::string& wanted_folder, RunInfo info, const Names& case_names)
    : run_{.info = std::move(info), .planned_cases = case_names.size()},
      folder_(claim_out_folder(wanted_folder, "summary.json", summary_json(run_))),
      csv_(csv_header()) {
    for (const std::string& name : case_names) {
        name_width_ = std::clamp(printable(name).size(), name_width_, kWidestName);
    }
}

void Ledger::add(CaseResult result) {
    if (run_.cases.empty()) show(terminal_header(run_.info, name_width_));
    show(terminal_rows(result, name_width_));
    csv_ += csv_rows(run_.info, result);
    run_.cases.push_back(std::move(result));
    write_text(folder_ + "/results.csv", csv_);
    save();
}

ExitCode Ledger::finish(const std::string& doubt) {
    Status worst = Status::Pass;
    for (const CaseResult& result : run_.cases) worst = std::max(worst, result.status());
    run_.error = worst == Status::Unchecked ? "a case was not checked in full, so this is no pass" : doubt;
    const ExitCode code = worst == Status::Fail ? ExitCode::Wrong
                          : run_.error.empty()  ? ExitCode::Pass
                                                : ExitCode::BadInput;
    run_.exit_code = code;
    run_.finished = timestamp_now();
    save();
    show(terminal_ending(run_, folder_));
    if (code == ExitCode::BadInput) fmt::print(stderr, "rankcheck: {}\n", run_.error);
    return code;
}

void Ledger::abandon(const Error& error) noexcept {
    try {
        run_.error = error.what();
        run_.exit_code = error.code();
        run_.finished = timestamp_now();
        if (!run_.cases.empty()) show(terminal_ending(run_, folder_));
        save();
    } catch (const std::exception& also) {
        std::fprintf(stderr, "rankcheck: %s\n", also.what());
    }
}

void Ledger::save() const {
    write_text(folder_ + "/summary.json", summary_json(run_));
}

}  // namespace rankcheck
