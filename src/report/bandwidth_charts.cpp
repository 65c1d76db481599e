#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <cmath>
#include <span>

#include "report/cell_grid.h"
#include "report/charts.h"
#include "report/markup.h"

namespace rankcheck {
namespace {

constexpr size_t kCurvesInChart = 6;  // the style sheet has as many colours

// Sizes go from x = 60 to 830 by their logarithm, and bandwidths from y = 230 up to 30.
struct CurveScale {
    double least = HUGE_VAL;
    double most = -HUGE_VAL;
    double top = 0;
    double PerfHalf::*figure = &PerfHalf::bus_bw;

    double x(double log_size) const { return most > least ? 60 + 770 * (log_size - least) / (most - least) : 445; }
    double y(double bandwidth) const { return 230 - 200 * (bandwidth / top); }
    bool shows(const PerfRow& row, const std::optional<PerfHalf>& half) const {
        return row.size > 0 && half && (*half).*figure >= 0 && (*half).*figure < 1e100;
    }
};

CurveScale scale_for(std::span<const Series> chart, double PerfHalf::*figure) {
    CurveScale scale{.figure = figure};
    for (const Series& series : chart) {
        for (const PerfRow* row : series.rows) {
            for (const NamedHalf& half : kHalves) {
                if (!scale.shows(*row, row->*half.member)) continue;
                scale.least = std::min(scale.least, std::log2(row->size));
                scale.most = std::max(scale.most, std::log2(row->size));
                scale.top = std::max(scale.top, (*(row->*half.member)).*figure);
            }
        }
    }
    const double largest = std::max(scale.top, 1e-9);
    const double power = std::pow(10, std::floor(std::log10(largest)));
    for (const double step : {10, 8, 6, 4, 2}) scale.top = largest <= step * power ? step * power : scale.top;
    return scale;
}

std::string curve_axes(const CurveScale& scale) {
    std::string svg =
        fmt::format("<text y='12'>{} bandwidth, GB/s</text>", scale.figure == &PerfHalf::bus_bw ? "Bus" : "Algorithm");
    for (int i = 0; i <= 4; ++i) {
        svg += fmt::format("<path class='rule' d='M60 {}h770'/><text x='52' y='{}' text-anchor='end'>{:g}</text>",
                           230 - 50 * i, 234 - 50 * i, scale.top * i / 4);
    }
    const auto tick = [&](double log_size) {
        svg += fmt::format(
            "<path class='rule' d='M{0:.1f} 30v205'/><text x='{0:.1f}' y='250' text-anchor='middle'>{1}</text>",
            scale.x(log_size), boost::replace_all_copy(byte_size(std::exp2(log_size)), ".0 ", " "));
    };
    const int first = static_cast<int>(std::ceil(scale.least));
    const int last = static_cast<int>(scale.most);
    for (int power = first; power <= last && first < last; power += (last - first) / 10 + 1) tick(power);
    if (first >= last) tick(scale.least);
    if (first >= last && scale.most > scale.least) tick(scale.most);
    return svg;
}

std::string curve_of(const Series& series, size_t colour, const CurveScale& scale) {
    std::string svg;
    for (const NamedHalf& named : kHalves) {
        std::string points;
        std::string dots;
        std::string crosses;
        for (const PerfRow* row : series.rows) {
            const std::optional<PerfHalf>& half = row->*named.member;
            if (!scale.shows(*row, half)) continue;
            const std::string point =
                fmt::format("{:.1f} {:.1f}", scale.x(std::log2(row->size)), scale.y((*half).*scale.figure));
            points += point + " ";
            dots += "M" + point + "h.01";
            if (has_wrong_data(*half)) crosses += "M" + point + "m-5-5l10 10m0-10l-10 10";
        }
        if (points.empty()) continue;
        svg += fmt::format("<g class='curve c{}{}'><polyline points='{}'/><path d='{}'/></g>",
                           static_cast<char>('g' + colour), named.member == &PerfRow::in_place ? " dashed" : "", points,
                           dots);
        if (!crosses.empty()) svg += fmt::format("<path class='cross' d='{}'/>", crosses);
    }
    return svg;
}

std::string curve_chart(std::span<const Series> chart, bool alone) {
    // A single rank has no bus.
    const CurveScale scale = scale_for(chart, alone ? &PerfHalf::alg_bw : &PerfHalf::bus_bw);
    if (scale.least > scale.most) return "";
    std::string svg = curve_axes(scale);
    Swatches key;
    for (size_t i = 0; i < chart.size(); ++i) {
        svg += curve_of(chart[i], i, scale);
        key.emplace_back(static_cast<char>('g' + i), chart[i].name);
    }
    return fmt::format("<svg class='plot' viewBox='0 0 870 258' role='img' aria-label='Bandwidth by size'>{}</svg>\n",
                       svg) +
           colour_key(key);
}

std::string sweep_table(const PerfRun& run) {
    std::string rows;
    for (const PerfRow& row : run.rows) {
        Names cells = {sweep_name(row), std::to_string(row.size)};
        for (const NamedHalf& named : kHalves) {
            const std::optional<PerfHalf>& half = row.*named.member;
            cells.push_back(half ? fmt::format("{:.2f}", half->time) : "-");
            cells.push_back(half && run.devices.size() != 1 ? short_figure(half->bus_bw) : "-");
            cells.push_back(half && half->wrong        ? std::to_string(*half->wrong)
                            : half && half->over_limit ? "yes"
                                                       : "-");
        }
        rows += table_row(cells);
    }
    return html_table({"Sweep", "Bytes", "µs", "Bus GB/s", "Wrong", "In place: µs", "Bus GB/s", "Wrong"}, rows);
}

std::string format_table(const std::vector<Series>& all) {
    std::string rows;
    for (const Series& series : all) {
        const PerfRow& row = *series.rows.back();
        if (!row.speed_up) continue;
        rows +=
            table_row({row.format, row.type, byte_size(static_cast<double>(row.size)),
                       fmt::format("{:.2f}×", *row.speed_up), row.rel_l2 ? fmt::format("{:.2e}", *row.rel_l2) : "-"});
    }
    return html_table({"Format", "Of", "At", "Speed-up over the plain collective", "Error (rel_l2)"}, rows);
}

std::string pair_matrix(const std::vector<PairResult>& pairs, size_t ranks) {
    constexpr size_t kMostPairColumns = 64;
    constexpr size_t kMostRanksWithFigures = 16;
    if (pairs.empty()) return "";
    std::map<bool, double> best;
    for (const PairResult& pair : pairs) best[pair.same_host] = std::max(best[pair.same_host], pair.bus_bw);
    const size_t ranks_in_cell = (ranks + kMostPairColumns - 1) / kMostPairColumns;
    const size_t side = (ranks + ranks_in_cell - 1) / ranks_in_cell;
    Names cells(side, std::string(side, ' '));
    std::vector<Names> figures(side, Names(side));
    for (const PairResult& pair : pairs) {
        const double fraction = pair.bus_bw / best[pair.same_host];
        const char cell = pair.wrong ? '5' : fraction >= 0.75 ? '0' : fraction >= 0.5 ? '1' : '3';
        const size_t a = pair.low / ranks_in_cell;
        const size_t b = pair.high / ranks_in_cell;
        cells[a][b] = cells[b][a] = std::max(cells[a][b], cell);
        if (ranks <= kMostRanksWithFigures) {
            figures[a][b] = figures[b][a] = pair.wrong ? "wrong" : short_figure(pair.bus_bw);
        }
    }
    const std::string head =
        "<h3>Pairs</h3>" + colour_key({{'0', "at least ¾ of the best pair of its kind, within a host or between hosts"},
                                       {'1', "½"},
                                       {'3', "less"},
                                       {'5', "wrong data"}});
    if (ranks > kMostRanksWithFigures) {
        return head + cell_grid(cells, "pairs", "Bandwidth of pairs") +
               paragraph(fmt::format("Ranks 0 to {} go down and across, {} to a cell, which shows its worst pair.",
                                     ranks - 1, ranks_in_cell));
    }
    Names heads = {"Bus GB/s"};
    std::string rows;
    for (size_t a = 0; a < side; ++a) {
        heads.push_back(std::to_string(a));
        rows += fmt::format("<tr><th>rank {}</th>", a);
        for (size_t b = 0; b < side; ++b) {
            rows += fmt::format("<td class='pair c{}'>{}</td>", cells[a][b], figures[a][b]);
        }
        rows += "</tr>\n";
    }
    return head + html_table(heads, rows);
}

}  // namespace

std::string bandwidth_charts(const OtherSweep& other) {
    const std::string& collective = other.sweep.table.collective;
    return fmt::format("<h3>{} in {}: <span{}>{}</span></h3>\n", escaped(collective.empty() ? "A sweep" : collective),
                       escaped(other.source), other.status == outcome_name(Outcome::Pass) ? "" : " class='bad'",
                       escaped(other.status)) +
           paragraph("This sweep has no part in the verdict above.") + bandwidth_charts(other.sweep);
}

std::string bandwidth_charts(const SweepResult& sweep) {
    const PerfRun& run = sweep.table;
    const std::vector<Series> all = series_of(run);
    std::string html;
    if (!all.empty()) {
        html += paragraph("Solid lines are out of place, and dashed ones in place. A cross marks wrong data.");
    }
    for (size_t first = 0; first < all.size(); first += kCurvesInChart) {
        html += curve_chart(std::span(all).subspan(first, std::min(kCurvesInChart, all.size() - first)),
                            run.devices.size() == 1);
    }
    return html + format_table(all) + folded("All figures", sweep_table(run)) +
           pair_matrix(sweep.pairs, run.devices.size());
}

}  // namespace rankcheck
