#include "screen/limits.h"

#include "cases/toml.h"
#include "core/keys.h"
#include "core/unit.h"
#include "io/file.h"

namespace rankcheck {
namespace {

void read_limit_table(const Value& file, const char* name, const std::map<std::string, double*>& targets) {
    const Value* table = file.find(name);
    if (table == nullptr) return;
    if (table->kind != Value::Kind::Table) {
        bad_input("{}: {} must be a table, as in [{}]", printable(table->origin), name, name);
    }
    Keys keys(*table, fmt::format("[{}]", name));
    Names known;
    for (const auto& [key, target] : targets) known.push_back(key);
    keys.refuse_unknown(known);
    for (const auto& [key, target] : targets) {
        *target = keys.real(key, *target);
        if (*target < 0) keys.fail(key, "{} must not be negative", key);
        if (key == "min_share_of_peers" && *target > 1) keys.fail(key, "{} is a fraction, from 0 to 1", key);
    }
}

void read_limits(const Value& file, ScreenLimits& limits) {
    Keys keys(file, "the limits");
    keys.refuse_unknown({"drain_xids", "health", "speed", "pairs"});
    limits.drain_xids = keys.integers("drain_xids", 1).value_or(limits.drain_xids);
    read_limit_table(file, "health",
                     {{"max_temperature", &limits.max_temperature},
                      {"max_corrected_ecc", &limits.max_corrected_ecc},
                      {"min_pcie_width", &limits.min_pcie_width}});
    read_limit_table(file, "pairs",
                     {{"min_within_host", &limits.min_within_host}, {"min_between_hosts", &limits.min_between_hosts}});
    std::map<std::string, double*> speeds = {{"min_share_of_peers", &limits.min_share_of_peers}};
    for (int unit = 0; unit < kUnitCount; ++unit) {
        const std::string name(info(static_cast<Unit>(unit)).name);
        speeds[name] = &limits.min_speed[name];
    }
    read_limit_table(file, "speed", speeds);
}

}  // namespace

ScreenLimits load_limits(const std::string& path) {
    ScreenLimits limits;
    const char* defaults =
#include "default_limits.inc"
        ;
    read_limits(parse_toml(defaults, "the default limits"), limits);
    if (!path.empty()) read_limits(parse_toml(read_text(path), path), limits);
    return limits;
}

}  // namespace rankcheck
