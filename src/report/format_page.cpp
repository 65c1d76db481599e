#include "report/format_page.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "core/csv.h"
#include "report/cell_grid.h"
#include "report/markup.h"

namespace rankcheck {
namespace {

using Points = std::vector<FormatPoint>;

// The fewest bytes come first.
std::map<int, Points> by_rank_count(const FormatStudy& study) {
    std::map<int, Points> all;
    for (const FormatPoint& point : study.points) all[point.ranks].push_back(point);
    for (auto& [ranks, points] : all) std::ranges::stable_sort(points, {}, &FormatPoint::bytes_sent);
    return all;
}

// Logarithms to a base, between two whole powers of it.
class LogAxis {
  public:
    LogAxis(const std::vector<double>& values, double base, double from, double to)
        : base_(base),
          from_(from),
          to_(to),
          least_(static_cast<int>(std::floor(power_of(std::ranges::min(values))))),
          most_(static_cast<int>(std::floor(power_of(std::ranges::max(values)))) + 1) {}

    double at(double value) const { return from_ + (to_ - from_) * (power_of(value) - least_) / (most_ - least_); }

    std::vector<double> ticks() const {
        std::vector<double> all;
        for (int power = least_; power <= most_; power += (most_ - least_) / 12 + 1) {
            all.push_back(std::pow(base_, power));
        }
        return all;
    }

  private:
    double power_of(double value) const { return std::log(value) / std::log(base_); }

    double base_;
    double from_;
    double to_;
    int least_;
    int most_;
};

// Of a format's points that lie above each other, the best has the label. Labels that would cover each other move down.
std::string labels_of(const Points& points, const LogAxis& x, const LogAxis& y) {
    std::vector<std::pair<double, double>> taken;
    std::string svg;
    Points from_top = points;
    std::erase_if(from_top, [&](const FormatPoint& point) {
        return std::ranges::any_of(points, [&](const FormatPoint& other) {
            return other.format == point.format && other.bytes_sent == point.bytes_sent && other.rel_l2 < point.rel_l2;
        });
    });
    std::ranges::sort(from_top, std::greater(), &FormatPoint::rel_l2);
    for (const FormatPoint& point : from_top) {
        const double left = x.at(static_cast<double>(point.bytes_sent));
        double line = y.at(point.rel_l2);
        for (const auto& [other_left, other_line] : taken) {
            if (std::abs(other_left - left) < 70 && other_line + 12 > line) line = other_line + 12;
        }
        taken.emplace_back(left, line);
        svg +=
            fmt::format("<path class='rule' d='M{:.1f} {:.1f}L{:.1f} {:.1f}'/><text x='{:.1f}' y='{:.1f}'>{}</text>\n",
                        left, y.at(point.rel_l2), left + 26, line, left + 28, line + 4, escaped(point.format));
    }
    return svg;
}

std::string plot_of(Points points) {
    std::erase_if(points, [](const FormatPoint& each) { return each.bytes_sent == 0 || !std::isnormal(each.rel_l2); });
    if (points.empty()) return "";
    std::vector<double> bytes;
    std::vector<double> errors;
    for (const FormatPoint& point : points) {
        bytes.push_back(static_cast<double>(point.bytes_sent));
        errors.push_back(point.rel_l2);
    }
    const LogAxis x(bytes, 2, 60, 800);
    const LogAxis y(errors, 10, 430, 30);
    std::string svg =
        "<text y='12'>Relative error</text><text x='430' y='470' text-anchor='middle'>Bytes that a rank sends</text>";
    for (const double tick : y.ticks()) {
        svg += fmt::format(
            "<path class='rule' d='M60 {0:.1f}h740'/><text x='52' y='{0:.1f}' dy='4' text-anchor='end'>{1:.0e}</text>",
            y.at(tick), tick);
    }
    for (const double tick : x.ticks()) {
        svg += fmt::format(
            "<path class='rule' d='M{0:.1f} 30v405'/><text x='{0:.1f}' y='450' text-anchor='middle'>{1}</text>",
            x.at(tick), byte_size(tick));
    }
    svg += labels_of(points, x, y);
    const Names algorithms = {"oneshot", "twoshot", "ring", "library", "direct"};
    std::map<char, std::string> used;
    for (const FormatPoint& point : points) {
        const auto colour =
            static_cast<char>('g' + (std::ranges::find(algorithms, point.algorithm) - algorithms.begin()));
        used[colour] = point.algorithm;
        svg += fmt::format("<circle class='mark c{}' cx='{:.1f}' cy='{:.1f}' r='{}'><title>{}, {}</title></circle>\n",
                           colour, x.at(static_cast<double>(point.bytes_sent)), y.at(point.rel_l2),
                           point.unbeaten ? 6 : 3.5, escaped(point.format), escaped(point.algorithm));
    }
    return fmt::format("<svg class='plot' viewBox='0 0 870 478' role='img' aria-label='Error by bytes sent'>{}</svg>\n",
                       svg) +
           colour_key({used.begin(), used.end()});
}

std::string table_of(const Points& points) {
    std::string rows;
    for (const FormatPoint& point : points) {
        rows +=
            table_row({point.format, point.algorithm, std::to_string(point.bytes_sent), short_figure(point.rel_l2),
                       short_figure(point.max_ae), fmt::format("{:.7f}", point.cos_sim), point.unbeaten ? "yes" : ""});
    }
    return html_table({"Format", "Algorithm", "Bytes sent", "Relative error", "Largest error", "Cosine", "Unbeaten"},
                      rows);
}

}  // namespace

std::string formats_text(const FormatStudy& study) {
    std::string text = fmt::format(
        "\n{} ({} {}): the formats that nothing beats in both bytes and error\n  ranks format    algorithm  bytes sent "
        "   rel_l2\n",
        printable(study.name), study.op, study.dtype);
    for (const auto& [ranks, points] : by_rank_count(study)) {
        for (const FormatPoint& point : points) {
            if (!point.unbeaten) continue;
            text += fmt::format("  {:>5} {:<9} {:<9} {:>11} {:>9.2e}\n", ranks, point.format, point.algorithm,
                                point.bytes_sent, point.rel_l2);
        }
    }
    return text;
}

std::string formats_csv(const std::vector<FormatStudy>& studies) {
    std::string text = csv_line({"case_name", "op", "dtype", "ranks", "format", "algorithm", "bytes_sent", "rel_l2",
                                 "max_ae", "cos_sim", "unbeaten"});
    for (const FormatStudy& study : studies) {
        for (const FormatPoint& point : study.points) {
            text += csv_line({defuse(study.name), study.op, study.dtype, std::to_string(point.ranks), point.format,
                              point.algorithm, std::to_string(point.bytes_sent), fmt::format("{}", point.rel_l2),
                              fmt::format("{}", point.max_ae), fmt::format("{}", point.cos_sim),
                              point.unbeaten ? "True" : "False"});
        }
    }
    return text;
}

std::string formats_page(const std::vector<FormatStudy>& studies) {
    std::string body =
        "<h1>Error against bytes on the wire</h1>\n" +
        paragraph(
            "The error is the distance from the exact answer over its size, with the output's own rounding. A large "
            "mark is unbeaten: nothing else sends as few bytes and errs less. A format without error, or one that "
            "overflows, is only in the table.");
    for (size_t i = 0; i < studies.size(); ++i) {
        std::string own;
        for (const auto& [ranks, points] : by_rank_count(studies[i])) {
            own += fmt::format("<h3>{}</h3>\n", plural(ranks, "rank")) + plot_of(points) +
                   folded("Figures", table_of(points));
        }
        body += html_section(fmt::format("case{}", i),
                             fmt::format("{}: {} in {}", studies[i].name, studies[i].op, studies[i].dtype), own);
    }
    return html_page("Error against bytes on the wire: rankcheck", "", body);
}

}  // namespace rankcheck
