// The verdict on one output of one rank, with its explanation.
#pragma once

#include "judge/diagnosis.h"
#include "judge/error_map.h"
#include "judge/tolerance.h"
#include "judge/verdict.h"

namespace rankcheck {

struct Assessment {
    int rank = 0;  // in the job
    std::string output = "out";
    std::string dtype;  // of the output; empty for the case's own
    Verdict verdict;
    Diagnosis diagnosis;
    std::string hint;  // a declaration that would explain a failure
    Names remarks;     // shown beside the verdict, whatever it is
    std::vector<Offender> worst;
    ErrorMap map;
    std::optional<uint64_t> digest;    // of the output
    bool measured = true;              // false if there was no output to read
    bool bounded = true;               // false against a plain file, which leaves `verdict.ratios` without meaning
    std::optional<double> rule_ratio;  // error over limit, where the table or a tolerance decides alone
    std::optional<Tolerance> least;    // the least atol that passes with the given rtol, and the reverse

    bool has_figures() const { return measured && verdict.status != Status::Skipped; }
};

constexpr std::string_view kFigureHeads = "      mae       mse     cos_sim   limit table  verdict";

// A line of the table under those heads.
std::string figures_and_verdict(const Assessment& row);

// Why it did not pass, as lines of text: the reasons, and indented under them the diagnosis, the worst elements and
// the hint. `subject` opens each reason, as in "rank 2".
Names explanation(const Assessment& row, const std::string& subject);

}  // namespace rankcheck
