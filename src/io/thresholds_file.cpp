#include "io/thresholds_file.h"

#include <algorithm>
#include <boost/algorithm/string/join.hpp>

#include "cases/toml.h"
#include "io/file.h"
#include "ops/registry.h"

namespace rankcheck {

ThresholdTable load_thresholds(const std::string& path) {
    ThresholdTable table;
    if (!path.empty()) table.add(parse_toml(read_text(path), path), operator_names());
    return table;
}

void warn_of_unused_limits(const ThresholdTable& table, const std::set<TableKey>& outputs) {
    Names unused;
    for (const ThresholdTable::Entry& entry : table.entries()) {
        if (entry.origin.empty() || std::ranges::any_of(outputs, [&](auto& key) { return entry.fits(key); })) continue;
        unused.push_back(fmt::format("{} ({}{}{})", printable(entry.origin), entry.op.empty() ? "" : entry.op + ", ",
                                     name_of(entry.dtype), entry.format.empty() ? "" : ", format " + entry.format));
    }
    if (unused.empty()) return;
    constexpr size_t kMostShown = 5;
    const size_t count = unused.size();
    if (count > kMostShown) {
        unused.resize(kMostShown);
        unused.push_back(fmt::format("and {} more", count - kMostShown));
    }
    fmt::print(stderr, "warning: no output here matches {} of --thresholds: {}\n", plural(count, "[[limit]] table"),
               boost::join(unused, ", "));
}

void warn_of_unused_limits(const ThresholdTable& table, std::span<const Plan> plans) {
    std::set<TableKey> outputs;
    for (const Plan& plan : plans) {
        for (const OutputSpec& output : plan.outputs(0)) {
            if (output.has_golden()) outputs.insert({plan.type().name, output.dtype, plan.format()});
        }
    }
    warn_of_unused_limits(table, outputs);
}

}  // namespace rankcheck
