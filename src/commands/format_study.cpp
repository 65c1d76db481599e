#include "commands/format_study.h"

#include <set>

#include "comm/thread_ranks.h"
#include "io/tensor_reader.h"
#include "job/machine.h"
#include "judge/metrics.h"
#include "ops/quantizers.h"
#include "trial/trial.h"

namespace rankcheck {
namespace {

// The case with no word on how its values travel.
Case without_format(Case source) {
    for (const KeyHelp& key : CodecReader::keys()) source.keys.erase(key.name);
    for (const char* key : {"name", "algorithm", "chunks", "prequantized", "same_bits"}) source.keys.erase(key);
    source.arithmetic.items.clear();
    return source;
}

std::vector<int> usual_rank_counts(const Plan& plan) {
    std::set<int> counts = {plan.ranks()};
    const bool captured = !plan.source().inputs.items.empty();
    for (const int each : {2, 4, 8}) {
        if (plan.resolved().find("shares") == nullptr && (!captured || each < plan.ranks())) counts.insert(each);
    }
    return {counts.begin(), counts.end()};
}

// One case on one rank count. Every format gets the same inputs, though some generators heed the group's size.
class FormatRuns {
  public:
    FormatRuns(Case source, int ranks, uint64_t seed) : plan_(on_ranks(std::move(source), ranks)), own_(ranks) {
        const auto bytes = static_cast<double>(plan_.footprint(0).host + plan_.footprint(0).device) * ranks;
        require_host_memory(plan_, bytes, bytes, ranks);
        const Inputs inputs = plan_.inputs(seed, 0);
        for (int rank = 0; rank < ranks; ++rank) {
            plan_.check_inputs(rank);
            own_[rank] = read_inputs(inputs, rank);
            if (rank > 0 && plan_.type().same_on_all_ranks) continue;
            exact_.push_back(std::move(plan_.expect(inputs, rank).at(kMainOutput).exact));
        }
    }

    void add_points(std::vector<FormatPoint>& points) const {
        const auto first = std::ssize(points);
        for (const NamedQuantizer& choice : wire_choices()) {
            Case source = without_format(plan_.source());
            const Value keys = choice.table();
            for (const Value& key : keys.items) source.keys.set(key.key, key);
            const Codec codec = choice.codec();
            if (codec.is_plain() || !contains(key_names(plan_.type()), "algorithm")) {
                points.push_back(measure(source, choice.name, codec.is_plain() ? "library" : "direct"));
                continue;
            }
            for (const std::string algorithm : {"oneshot", "twoshot", "ring"}) {
                source.keys.set("algorithm", Value::of_text(algorithm));
                if (algorithm != "ring" || codec.scale_type != DType::Fp8E4M3) {
                    points.push_back(measure(source, choice.name, algorithm));
                }
            }
        }
        const std::span own = std::span(points).subspan(first);
        for (FormatPoint& point : own) {
            point.unbeaten = std::isfinite(point.rel_l2) && std::ranges::none_of(own, [&](const FormatPoint& other) {
                                 return other.bytes_sent <= point.bytes_sent && other.rel_l2 <= point.rel_l2 &&
                                        (other.bytes_sent < point.bytes_sent || other.rel_l2 < point.rel_l2);
                             });
        }
    }

  private:
    static Plan on_ranks(Case source, int ranks) {
        source.keys.set("ranks", Value::of_integer(ranks));
        return {std::move(source), tensor_reader(), ranks};
    }

    FormatPoint measure(const Case& source, const std::string& format, const std::string& algorithm) const {
        const Plan plan(source, tensor_reader(), plan_.ranks());
        std::vector<MetricSums> sums(exact_.size());
        std::vector<int64_t> sent(plan.ranks());
        run_thread_ranks(plan.ranks(), [&](Transport& transport) {
            const int rank = transport.rank();
            const std::unique_ptr<Device> device = cpu_backend().open(0);
            Trial trial(plan, plan.op(), own_[rank], *device, transport);
            trial.run();
            sent[rank] = trial.recorder().bytes_sent();
            if (rank < std::ssize(sums)) {
                sums[rank].add(trial.read_outputs().at(kMainOutput), exact_[rank], exact_[rank]);
            }
        });
        for (const MetricSums& each : std::span(sums).subspan(1)) sums[0].merge(each);
        const Metrics metrics = sums[0].metrics();
        return {plan.ranks(),   format,         algorithm,      std::ranges::max(sent),
                metrics.rel_l2, metrics.max_ae, metrics.cos_sim};
    }

    Plan plan_;
    std::vector<std::vector<HostInput>> own_;
    std::vector<std::vector<double>> exact_;  // of each rank, or of the first if all have the same
};

}  // namespace

std::vector<FormatStudy> study_formats(const std::vector<Plan>& plans, const std::vector<int>& rank_counts,
                                       uint64_t seed) {
    std::vector<FormatStudy> studies;
    std::set<std::string> seen;
    for (const Plan& plan : plans) {
        const Value* prequantized = plan.resolved().find("prequantized");
        if (!contains(key_names(plan.type()), "quantizer") || (prequantized != nullptr && prequantized->integer != 0)) {
            continue;
        }
        const Case bare = without_format(plan.source());
        if (!seen.insert(bare.op + bare.keys.toml() + bare.inputs.toml()).second) continue;
        FormatStudy& study = studies.emplace_back(FormatStudy{plan.name(), plan.type().name, name_of(plan.dtype())});
        for (const int ranks : rank_counts.empty() ? usual_rank_counts(plan) : rank_counts) {
            FormatRuns(plan.source(), ranks, seed).add_points(study.points);
        }
    }
    return studies;
}

}  // namespace rankcheck
