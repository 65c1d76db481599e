#include "bench/layout.h"

#include <boost/algorithm/string/replace.hpp>

#include "core/version.h"

namespace rankcheck {
namespace {

// Drops decimals until the value fits its column. If it still does not, it is written with an exponent.
std::string fitted(double value, size_t width) {
    for (const int decimals : {2, 1, 0}) {
        std::string text = fmt::format("{:{}.{}f}", value, width, decimals);
        if (text.size() <= width) return text;
    }
    return fmt::format("{:{}.{}e}", value, width, width >= 7 ? 1 : 0);
}

std::string warning_lines(const Names& warnings) {
    std::string text;
    for (const std::string& warning : warnings) text += fmt::format("# WARNING: {}\n", printable(warning));
    return text;
}

std::string layout_half(const PerfHalf& half, bool counted) {
    return fmt::format("  {}  {}  {}  {:>6}", fitted(half.time, 7), fitted(half.alg_bw, 6), fitted(half.bus_bw, 6),
                       counted && half.wrong ? fmt::format("{:g}", static_cast<double>(*half.wrong)) : "N/A");
}

}  // namespace

std::string layout_header(const BenchOptions& options, const RunInfo& info) {
    const auto nccl = info.versions.find("nccl");
    const Shape version =
        parse_shape(nccl != info.versions.end() ? boost::replace_all_copy(nccl->second, ".", ",") : "")
            .value_or(Shape{});
    const int64_t code =
        info.transport == "nccl" && version.size() == 3 ? version[0] * 10000 + version[1] * 100 + version[2] : 0;
    std::string text =
        fmt::format("# nccl-tests version {}-rankcheck nccl-library={}\n# Collective test starting: {}_perf\n",
                    kVersion, code, options.name);
    text += fmt::format(
        "# nThread 1 nGpus 1 minBytes {} maxBytes {} step: {}({}) warmup iters: {} iters: {} agg iters: {} validation: "
        "{} graph: 0\n",
        options.min_bytes, options.max_bytes, options.step_factor > 1 ? options.step_factor : options.step_bytes,
        options.step_factor > 1 ? "factor" : "bytes", options.warm_ups, options.iterations, options.aggregated,
        options.checks);
    text += fmt::format("# rankcheck {}: backend {}, transport {}\n", kVersion, info.backend, info.transport);
    if (!info.note.empty()) text += fmt::format("# note: {}\n", info.note);
    text += warning_lines(info.warnings);
    if (!info.inject.empty()) text += fmt::format("# INJECTED FAULT: {}\n", info.inject);
    if (options.type == nullptr) text += "# note: this has no in-place form, so that half repeats the other\n";
    text += "#\n# Using devices\n";
    for (size_t rank = 0; rank < info.places.size(); ++rank) {
        const Place& place = info.places[rank];
        text += fmt::format("#  Rank {:2} Group  0 Pid {:6} on {:>10} device {:2} [{}] {}\n", rank, place.pid,
                            place.host.substr(0, place.host.find('.')), std::max(place.device_index, 0),
                            place.bus_id.empty() ? "0000:00:00" : place.bus_id, place.device);
    }
    return text +
           "#\n"
           "#                                                              out-of-place                       in-place "
           "         \n"
           "#       size         count      type   redop    root     time   algbw   busbw  #wrong     time   algbw   "
           "busbw  #wrong \n"
           "#        (B)    (elements)                               (us)  (GB/s)  (GB/s)             (us)  (GB/s)  "
           "(GB/s)         \n";
}

std::string layout_row(const PerfRow& row) {
    std::string text = fmt::format("{:12}  {:12}  {:>8}  {:>6}  {:6}{}{}\n", row.size, *row.count, row.type, *row.redop,
                                   *row.root, layout_half(*row.out_of_place, true),
                                   layout_half(row.in_place.value_or(*row.out_of_place), row.in_place.has_value()));
    constexpr size_t kMostShown = 4;
    for (const NamedHalf& half : kHalves) {
        const std::vector<WrongData> all = (row.*half.member).value_or(PerfHalf{}).wrong_data;
        for (const WrongData& wrong : std::span(all).first(std::min(all.size(), kMostShown))) {
            text +=
                fmt::format("# wrong data on rank {}, {}: {}, the first at index {}: got {}, expected {}\n", wrong.rank,
                            half.name, plural(wrong.count, "element"), wrong.index, wrong.actual, wrong.expected);
        }
        if (all.size() > kMostShown) text += fmt::format("# and on {}\n", plural(all.size() - kMostShown, "more rank"));
    }
    if (row.tflops) text += fmt::format("# {:.3g} TFLOP/s for each rank\n", *row.tflops);
    if (!row.speed_up) return text;
    return text + fmt::format("# {}: speed-up {:.2f}x over the plain {}, error {}\n", row.format, *row.speed_up,
                              row.plain, row.rel_l2 ? fmt::format("rel_l2 {:.2e}", *row.rel_l2) : "not measured");
}

std::string layout_pairs(const std::vector<PairResult>& pairs, int ranks, int64_t bytes) {
    constexpr int kWidestMatrix = 64;
    if (ranks > kWidestMatrix) return "#\n# The matrix of pairs is too wide to print; --out keeps it in bench.json\n";
    std::vector<Names> cells(ranks, Names(ranks, "-"));
    for (const PairResult& pair : pairs) {
        cells[pair.low][pair.high] = cells[pair.high][pair.low] =
            pair.wrong ? "WRONG" : fmt::format("{:.3g}", pair.bus_bw);
    }
    std::string text = fmt::format("#\n# Bus bandwidth of pairs at {} bytes (GB/s)\n# {:>7}", bytes, "");
    for (int rank = 0; rank < ranks; ++rank) text += fmt::format(" {:>8}", fmt::format("r{}", rank));
    for (int rank = 0; rank < ranks; ++rank) {
        text += fmt::format("\n# {:>7}", fmt::format("r{}", rank));
        for (const std::string& cell : cells[rank]) text += fmt::format(" {:>8}", cell);
    }
    return text + "\n#\n";
}

std::string layout_formats(const PerfRun& run) {
    std::string text;
    for (size_t i = 0; i < run.rows.size(); ++i) {
        const PerfRow& row = run.rows[i];
        if (!row.speed_up || (i + 1 < run.rows.size() && sweep_name(run.rows[i + 1]) == sweep_name(row))) continue;
        text += fmt::format("# {:<9} {:<9} {:>12} {:>8.2f}x {:>9}\n", row.format, row.type,
                            byte_size(static_cast<double>(row.size)), *row.speed_up,
                            row.rel_l2 ? fmt::format("{:.2e}", *row.rel_l2) : "-");
    }
    if (text.empty()) return text;
    return fmt::format("#\n# {:<9} {:<9} {:>12} {:>9} {:>9}\n{}#\n", "format", "of", "at", "speed-up", "rel_l2", text);
}

std::string layout_footer(const PerfRun& run, std::string_view floor, const Names& warnings) {
    return fmt::format(
        "# Out of bounds values : {} {}\n# Avg bus bandwidth    : {:g} {}\n{}#\n# Collective test concluded: "
        "{}_perf\n#\n",
        *run.failed_checks, *run.failed_checks == 0 ? "OK" : "FAILED", *run.avg_bus_bw, floor, warning_lines(warnings),
        run.collective);
}

}  // namespace rankcheck
