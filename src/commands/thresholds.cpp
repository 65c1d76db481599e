#include "commands/thresholds.h"

#include <algorithm>
#include <boost/algorithm/string/join.hpp>
#include <cmath>
#include <map>
#include <tuple>

#include "comm/thread_ranks.h"
#include "commands/format_study.h"
#include "core/csv.h"
#include "core/rank_pattern.h"
#include "io/file.h"
#include "io/out_folder.h"
#include "io/thresholds_file.h"
#include "job/machine.h"
#include "job/selection.h"
#include "trial/variants.h"

namespace rankcheck {
namespace {

constexpr double kRecommendedHeadroom = 4;

std::vector<Observation> run_variants_in_threads(const Plan& plan, uint64_t seed, const ThresholdTable& table) {
    std::vector<Observation> result;
    run_thread_ranks(plan.ranks(), [&](Transport& transport) {
        const auto at_once = [](const std::function<void()>& step) { step(); };
        const auto largest = [&](std::vector<double> own) {
            std::vector<double> all(own.size() * transport.size());
            transport.all_gather(reinterpret_cast<const std::byte*>(own.data()),
                                 reinterpret_cast<std::byte*>(all.data()), std::ssize(own) * size_of(DType::Fp64));
            for (size_t i = 0; i < all.size(); ++i) own[i % own.size()] = std::max(own[i % own.size()], all[i]);
            return own;
        };
        const std::unique_ptr<Device> device = cpu_backend().open(0);
        std::vector<Observation> seen =
            run_variants(plan, {{at_once, at_once, largest}, *device, transport, transport.rank(), seed, table, true});
        if (transport.rank() == 0) result = std::move(seen);
    });
    return result;
}

// Up to two significant digits.
double round_up(double value) {
    const double step = std::pow(10.0, std::floor(std::log10(value)) - 1);
    return std::stod(fmt::format("{:.2g}", std::ceil(value / step) * step));
}

// The observations of all cases with one operator, dtype and format.
class Family {
  public:
    Family(const Plan& plan, const ThresholdTable& table)
        : op_(plan.type().name),
          dtype_(plan.dtype()),
          format_(plan.format()),
          in_use_(table.limit(op_, dtype_, format_)) {}

    void add(const std::vector<Observation>& observations) {
        seen_.insert(seen_.end(), observations.begin(), observations.end());
    }

    // Above the worst right result, and never below one rounding of the output: a kernel that is exact here need
    // not be on other data.
    TableLimit recommended() const {
        const double roundoff = unit_roundoff(dtype_);
        const double rel_mae = std::max(kRecommendedHeadroom * worst_right(&Observation::rel_mae), roundoff);
        const double cosine_loss =
            std::max({kRecommendedHeadroom * worst_right(&Observation::cosine_loss), 2 * roundoff * roundoff, 1e-11});
        return {round_up(std::min(rel_mae, 1.0)), 1 - round_up(std::min(cosine_loss, 1.0)), true};
    }

    std::string toml() const {
        const TableLimit limit = recommended();
        return fmt::format("\n[[limit]]\nop = \"{}\"\ndtype = \"{}\"\n{}rel_mae = {}\ncos_sim = {:.14g}\n", op_,
                           name_of(dtype_), format_.empty() ? "" : "format = \"" + format_ + "\"\n", limit.mae,
                           limit.cos_sim);
    }

    // A row for each rule, and one for the recommended limits.
    std::vector<Names> rows() const {
        const TableLimit limit = recommended();
        const std::array<std::string, kRuleCount> limits = {"derived for each element", limit_text(in_use_),
                                                            "assert_close defaults", "max_ae <= 2 baseline + 1e-5"};
        std::vector<Names> result;
        for (size_t rule = 0; rule < kRuleCount; ++rule) {
            result.push_back(
                row(kRuleNames[rule], limits[rule], [rule](const Observation& each) { return each.ratios[rule]; }));
        }
        result.push_back(row("recommended", limit_text(limit), [&](const Observation& each) {
            return std::max(each.rel_mae / limit.mae, each.cosine_loss / (1 - limit.cos_sim));
        }));
        return result;
    }

    // A row for each known kernel: the worst error of its model, and limits that it would pass.
    std::vector<Names> profile_rows() const {
        std::vector<Names> result;
        for (const Profile& profile : profiles()) {
            Family own(*this);
            std::erase_if(own.seen_, [&](const Observation& each) { return each.profile != &profile; });
            if (own.seen_.empty()) continue;
            for (Observation& each : own.seen_) each.kind = Observation::Kind::Right;
            const auto digits = [&](double Observation::*figure) {
                return fmt::format("{:.3g}", own.worst_right(figure));
            };
            result.push_back({op_, name_of(dtype_), format_, profile.name, digits(&Observation::mae),
                              digits(&Observation::max_ae), digits(&Observation::rel_mae),
                              fmt::format("{:.14g}", 1 - own.worst_right(&Observation::cosine_loss)),
                              limit_text(own.recommended())});
        }
        return result;
    }

    static Names header() {
        return {"op",         "dtype",         "format",       "mae",
                "max_ae",     "rel_mae",       "cos_sim",      "quantization_loss",
                "rule",       "limit",         "headroom",     "false_alarms",
                "right_runs", "faults_caught", "faults_tried", "faults_missed"};
    }

  private:
    static std::string limit_text(const TableLimit& limit) {
        return fmt::format("{} < {} and cos_sim > {:.14g}", limit.relative ? "rel_mae" : "mae", limit.mae,
                           limit.cos_sim);
    }

    double worst_right(double Observation::*figure) const {
        double worst = 0;
        for (const Observation& each : seen_) {
            worst = each.kind == Observation::Kind::Right ? std::max(worst, each.*figure) : worst;
        }
        return worst;
    }

    Names row(const std::string& rule, const std::string& limit,
              const std::function<double(const Observation&)>& ratio) const {
        double most_used = 0;
        int right_runs = 0;
        int false_alarms = 0;
        std::map<std::string, bool> caught;
        for (const Observation& each : seen_) {
            if (each.kind == Observation::Kind::Wrong) caught[each.fault->name] |= ratio(each) > 1;
            if (each.kind != Observation::Kind::Right) continue;
            most_used = std::max(most_used, ratio(each));
            ++right_runs;
            false_alarms += ratio(each) > 1 ? 1 : 0;
        }
        Names missed;
        for (const auto& [name, is_caught] : caught) {
            if (!is_caught) missed.push_back(name);
        }
        const auto digits = [this](double Observation::*figure) { return fmt::format("{:.3g}", worst_right(figure)); };
        return {op_,
                name_of(dtype_),
                format_,
                digits(&Observation::mae),
                digits(&Observation::max_ae),
                digits(&Observation::rel_mae),
                fmt::format("{:.14g}", 1 - worst_right(&Observation::cosine_loss)),
                digits(&Observation::quantization_loss),
                rule,
                limit,
                fmt::format("{:.3g}", 1 / most_used),
                std::to_string(false_alarms),
                std::to_string(right_runs),
                std::to_string(caught.size() - missed.size()),
                std::to_string(caught.size()),
                boost::join(missed, " ")};
    }

    std::string op_;
    DType dtype_;
    std::string format_;
    TableLimit in_use_;
    std::vector<Observation> seen_;
};

void print_family(const std::vector<Names>& rows) {
    const auto cell = [](const Names& row, std::string_view column) {
        const Names header = Family::header();
        return row[std::find(header.begin(), header.end(), column) - header.begin()];
    };
    const Names& first = rows.front();
    fmt::print("\n{} {} {}: right results have rel_mae <= {} and cos_sim >= {}; quantization loses {}\n", first[0],
               first[1], first[2].empty() ? "-" : first[2], cell(first, "rel_mae"), cell(first, "cos_sim"),
               cell(first, "quantization_loss"));
    for (const Names& row : rows) {
        const std::string missed = cell(row, "faults_missed");
        fmt::print("  {:<12} headroom {:>8}  false alarms {}/{}  catches {}/{}{}\n", cell(row, "rule"),
                   cell(row, "headroom"), cell(row, "false_alarms"), cell(row, "right_runs"),
                   cell(row, "faults_caught"), cell(row, "faults_tried"), missed.empty() ? "" : "  misses " + missed);
    }
}

void compare_rules(const std::vector<Plan>& plans, const ThresholdTable& table, uint64_t seed,
                   const std::string& folder) {
    std::string csv = csv_line(Family::header());
    std::string toml =
        "# For --thresholds. First CANN's table, then limits with 4 times the worst right result's error.\n";
    fmt::print("CANN's table:\n");
    const ThresholdTable cann;
    for (const ThresholdTable::Entry& entry : cann.entries()) {
        fmt::print("  {:<9} mae < {:<6} cos_sim > {}\n", name_of(entry.dtype), entry.limit.mae, entry.limit.cos_sim);
        toml += fmt::format("\n[[limit]]\ndtype = \"{}\"\nmae = {}\ncos_sim = {}\n", name_of(entry.dtype),
                            entry.limit.mae, entry.limit.cos_sim);
    }
    std::fflush(stdout);

    std::map<std::tuple<std::string, DType, std::string>, Family> families;
    for (const Plan& plan : plans) {
        families.try_emplace({plan.type().name, plan.dtype(), plan.format()}, plan, table)
            .first->second.add(run_variants_in_threads(plan, seed, table));
    }
    std::string by_profile =
        csv_line({"op", "dtype", "format", "like", "mae", "max_ae", "rel_mae", "cos_sim", "recommended"});
    for (const auto& [key, family] : families) {
        const auto rows = family.rows();
        print_family(rows);
        for (const Names& row : rows) csv += csv_line(row);
        toml += family.toml();
        for (const Names& row : family.profile_rows()) {
            fmt::print("  like {:<22} rel_mae {:<9} max_ae {:<9} use {}\n", row[3], row[6], row[5], row[8]);
            by_profile += csv_line(row);
        }
    }
    write_text(folder + "/thresholds.csv", csv);
    write_text(folder + "/profiles.csv", by_profile);
    write_text(folder + "/thresholds.toml", toml);
    fmt::print("\nWrote {0}/thresholds.csv, {0}/profiles.csv, and {0}/thresholds.toml for --thresholds\n",
               printable(folder));
}

// Captured tensors bring their own rank count.
std::vector<Plan> plans_for(const ThresholdsOptions& options) {
    constexpr int kUsualRanks = 4;
    const auto is_captured = [](const Case& each) {
        return std::ranges::any_of(each.inputs.items, [](const Value& input) { return has_rank_place(input.text); });
    };
    const bool captured = std::ranges::all_of(select_cases(options.selection), is_captured);
    std::vector<Plan> plans =
        plan_cases(options.selection, std::nullopt, options.ranks || captured ? options.ranks : kUsualRanks);
    for (const Plan& plan : plans) {
        const auto bytes = static_cast<double>(plan.footprint(0).host + plan.footprint(0).device) * plan.ranks();
        require_host_memory(plan, bytes, bytes, plan.ranks());
        for (int rank = 0; rank < plan.ranks(); ++rank) {
            for (const std::string& note : plan.check_inputs(rank)) {
                if (rank == 0) fmt::print(stderr, "warning: {}\n", printable(note));
            }
        }
    }
    return plans;
}

}  // namespace

void compare_thresholds(const ThresholdsOptions& options) {
    const ThresholdTable table = load_thresholds(options.thresholds);
    const std::vector<Plan> plans = plans_for(options);
    warn_of_unused_limits(table, plans);
    const std::vector<FormatStudy> studies = study_formats(plans, options.rank_counts, options.seed);
    if (studies.empty() && (options.only_formats || !options.rank_counts.empty())) {
        bad_input("{}: no selected case has a format to choose; select a collective whose input is not prequantized",
                  options.only_formats ? "--formats" : "--rank-counts");
    }
    const std::string folder = options.only_formats
                                   ? claim_out_folder(options.out, "formats.csv", formats_csv({}))
                                   : claim_out_folder(options.out, "thresholds.csv", csv_line(Family::header()));
    if (!options.only_formats) compare_rules(plans, table, options.seed, folder);
    if (studies.empty()) return;
    for (size_t i = 0; options.only_formats && i < studies.size(); ++i) fmt::print("{}", formats_text(studies[i]));
    write_text(folder + "/formats.csv", formats_csv(studies));
    write_text(folder + "/formats.html", formats_page(studies));
    fmt::print("\nWrote {0}/formats.csv and {0}/formats.html: each format's error against its bytes\n",
               printable(folder));
}

}  // namespace rankcheck
