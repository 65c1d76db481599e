#include <algorithm>
#include <boost/algorithm/string/join.hpp>
#include <cmath>
#include <set>

#include "report/overview.h"
#include "report/printers.h"

namespace rankcheck {
namespace {

std::string rank_text(const RunInfo& info, int rank) {
    const Place& place = info.places[rank];
    return place.host.empty() ? fmt::format("rank {}", rank) : fmt::format("rank {}, {}", rank, place.text());
}

std::string explain_row(const RunInfo& info, const CaseResult& result, const RankResult& row) {
    std::string text;
    for (const std::string& line : explanation(row, rank_text(info, row.rank) + result.output_suffix(row))) {
        text += fmt::format("  {}\n", printable(line));
    }
    return text;
}

// The smallest tolerance, and the limits of a table, that every rank would pass.
std::string least_tolerance(const RunInfo& info, const CaseResult& result) {
    const auto has_least = [](const RankResult& row) { return row.least.has_value(); };
    if (std::none_of(result.rows.begin(), result.rows.end(), has_least)) return "";
    Tolerance least;
    Metrics worst;
    for (const RankResult& row : result.rows) {
        if (!row.least) continue;
        least = {std::max(least.atol, row.least->atol), std::max(least.rtol, row.least->rtol)};
        worst.mae = std::max(worst.mae, row.verdict.metrics.mae);
        worst.cos_sim = std::min(worst.cos_sim, row.verdict.metrics.cos_sim);
    }
    if (std::isinf(least.atol)) return "\nsmallest tolerance that would pass: none, since values are not finite\n";
    const Tolerance given = info.tolerance.value_or(Tolerance{});
    std::string text = "\nsmallest tolerance that would pass: " + Tolerance{least.atol, given.rtol}.text();
    if (std::isfinite(least.rtol) && least.rtol + given.rtol > 0) {
        text += ", or " + Tolerance{given.atol, least.rtol}.text();
    }
    return text + fmt::format("; in a table, mae above {:.6g} and cos_sim below {:.9g}\n", worst.mae, worst.cos_sim);
}

std::string explain_case(const RunInfo& info, const CaseResult& result) {
    const bool failed = result.status() == Status::Fail;
    const std::vector<int> ranks = result.ranks_with(result.status());
    std::string text = fmt::format("\n{} {} on {}{}\n", failed ? "FAIL" : "UNCHECKED", printable(result.name),
                                   ranks_text(ranks), outputs_at_fault(result));
    if (result.rounds > 1 && failed) {
        text += fmt::format("  in {} of {}; the one that is kept had seed {}\n", result.failed_rounds,
                            plural(result.rounds, "round"), result.seed.value_or(0));
    }
    for (const Suspect& suspect : result.suspects) {
        text += suspect.peer < 0 ? fmt::format("  suspect: {}, stage {}: {}\n", rank_text(info, suspect.rank),
                                               suspect.stage, suspect.detail)
                                 : fmt::format("  suspect: the link from {} to {}: {}\n", rank_text(info, suspect.peer),
                                               rank_text(info, suspect.rank), suspect.detail);
    }
    if (failed && result.suspects.empty()) {
        text += "  suspect: nobody; the evidence does not decide where the error began\n";
    }
    for (const std::string& line : unchecked_stage_lines(result)) text += fmt::format("  {}\n", printable(line));
    std::set<int> explained;
    for (const RankResult* row : rows_to_explain(result)) {
        text += explain_row(info, result, *row);
        explained.insert(row->rank);
    }
    if (ranks.size() > explained.size()) {
        text +=
            fmt::format("  summary.json has the same for {}\n", plural(ranks.size() - explained.size(), "more rank"));
    }
    return text + fmt::format("  replay: {}\n", result.replay);
}

// The highest rate that the slowest rank of a passing case reached. Empty if no such case has this rate.
std::string best_rate(const RunResult& run, std::optional<double> RankResult::*rate, const char* unit) {
    double best = 0;
    std::string name;
    for (const CaseResult& result : run.cases) {
        double slowest = HUGE_VAL;
        for (const RankResult& row : result.rows) slowest = std::min(slowest, (row.*rate).value_or(HUGE_VAL));
        if (result.status() != Status::Pass || slowest == HUGE_VAL || slowest <= best) continue;
        best = slowest;
        name = result.name;
    }
    return best == 0 ? "" : fmt::format("{:.3g} {} ({})", best, unit, printable(name));
}

}  // namespace

std::string terminal_header(const RunInfo& info, size_t name_width) {
    std::set<std::string> hosts;
    Names devices;
    for (const Place& place : info.places) {
        hosts.insert(place.host);
        if (place.device_index >= 0 && !contains(devices, place.device)) devices.push_back(place.device);
    }
    std::string text =
        fmt::format("rankcheck {}: {}", info.versions.at("rankcheck"), plural(info.places.size(), "rank"));
    if (!info.backend.empty()) {
        text += fmt::format(" on {}, backend {}{}, transport {}", plural(hosts.size(), "host"), info.backend,
                            devices.empty() ? "" : " (" + boost::join(devices, ", ") + ")", info.transport);
    }
    if (info.seed) text += fmt::format(", seed {}", *info.seed);
    text += fmt::format(", gate {}\n", info.gate);
    if (info.plugin) text += fmt::format("plugin: {} ({})\n", info.plugin->name, printable(info.plugin->path));
    if (!info.note.empty()) text += fmt::format("note: {}\n", info.note);
    if (!info.inject.empty()) text += fmt::format("INJECTED FAULT: {}\n", printable(info.inject));
    return text + fmt::format("\n{:<{}} {:>4} {:>5} {}\n", "case", name_width, "rank", "dtype", kFigureHeads);
}

std::string terminal_rows(const CaseResult& result, size_t name_width) {
    std::string text;
    for (const RankResult& row : result.rows) {
        text += fmt::format("{:<{}} {:>4} {:>5} {}{}\n", printable(result.name), name_width, row.rank,
                            result.dtype_of(row), figures_and_verdict(row),
                            result.has_several_outputs() ? " (" + printable(row.output) + ")" : "");
    }
    return text;
}

std::string terminal_ending(const RunResult& run, const std::string& folder) {
    std::string text;
    std::string skips;
    size_t passed = 0;
    size_t skipped = 0;
    for (const CaseResult& result : run.cases) {
        text += least_tolerance(run.info, result);
        for (const std::string& remark : result.remarks()) {
            skips += fmt::format("note on {}: {}\n", printable(result.name), printable(remark));
        }
        if (result.status() == Status::Pass) {
            ++passed;
            if (const std::string part = result.partial_check(); !part.empty()) {
                skips += "coverage of " + printable(part) + "\n";
            }
        } else if (result.status() == Status::Skipped) {
            ++skipped;
            skips += fmt::format("SKIPPED {}: {}\n", printable(result.name), result.skip_reason);
        } else {
            text += explain_case(run.info, result);
        }
    }
    if (!skips.empty()) text = "\n" + skips + text;
    Names rates = {best_rate(run, &RankResult::tflops, "TFLOP/s"), best_rate(run, &RankResult::gbps, "GB/s")};
    std::erase(rates, "");
    if (!rates.empty()) {
        text += fmt::format("\nbest rate of a slowest rank, without warm-up: {}\n", boost::join(rates, ", "));
    }
    for (const std::string& each : run.interruptions) text += fmt::format("\nresumed after: {}\n", printable(each));
    for (const int rank : run.straggler_ranks()) {
        text +=
            fmt::format("\nstraggler: {}: in most cases its own work took over three times as long as the others'\n",
                        rank_text(run.info, rank));
    }
    for (const std::string& each : run.info.warnings) text += fmt::format("\nWARNING: {}\n", printable(each));
    const int64_t rounds = run.cases.empty() ? 1 : run.cases.back().rounds;
    const std::vector<int> suspects = run.suspect_ranks();
    return text + fmt::format("\n{}: {} of {} passed on {}{}{}{}.{} Results are in {}\n", verdict_word(run.outcome()),
                              passed, plural(run.planned_cases, "case"), plural(run.info.places.size(), "rank"),
                              rounds > 1 ? fmt::format(" in {} rounds", rounds) : "",
                              run.info.inject.empty() ? "" : " with a fault injected",
                              skipped == 0 ? "" : fmt::format(", {} skipped", skipped),
                              suspects.empty() ? "" : " Suspect: " + ranks_text(suspects) + ".", printable(folder));
}

}  // namespace rankcheck
