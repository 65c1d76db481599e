#include "results/perf_reader.h"

#include <nlohmann/json.hpp>

#include "core/error.h"
#include "results/json_fields.h"

namespace rankcheck {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
std::optional<T> stored(const Json& json, const char* key) {
    const auto found = json.find(key);
    if (found == json.end() || found->is_null()) return std::nullopt;
    if (std::is_integral_v<T> && found->is_number_float()) bad_input("{} is not a whole number", key);
    return found->get<T>();
}

template <class T>
T required(const Json& json, const char* key) {
    const std::optional<T> value = stored<T>(json, key);
    if (!value) bad_input("{} is missing", key);
    return *value;
}

double stored_figure(const Json& json, const char* key) {
    return figure_from(json.at(key));
}

std::optional<double> optional_figure(const Json& json, const char* key) {
    return json.contains(key) && !json[key].is_null() ? std::optional(stored_figure(json, key)) : std::nullopt;
}

std::optional<PerfHalf> stored_half(const Json& row, const char* key) {
    if (!row.contains(key) || row[key].is_null()) return std::nullopt;
    const Json& json = row[key];
    PerfHalf half{stored_figure(json, "time"), stored_figure(json, "alg_bw"),
                  optional_figure(json, "bus_bw").value_or(0), stored<int64_t>(json, "wrong")};
    half.has_bus_bw = !json.at("bus_bw").is_null();
    half.error = optional_figure(json, "error");
    half.over_limit = json.value("over_limit", false);
    for (const Json& each : json.value("rank_times", Json::array())) {
        half.rank_times.push_back({stored_figure(each, "mean"), stored_figure(each, "min"), stored_figure(each, "p50"),
                                   stored_figure(each, "p99"), stored_figure(each, "max")});
    }
    for (const Json& each : json.value("wrong_data", Json::array())) {
        half.wrong_data.push_back({required<int>(each, "rank"), required<int64_t>(each, "count"),
                                   required<int64_t>(each, "index"), stored_figure(each, "actual"),
                                   stored_figure(each, "expected")});
    }
    return half;
}

}  // namespace

PerfRow perf_row_from_json(const Json& row) {
    // They are null in the rows of some ports.
    for (const char* key : {"count", "type"}) {
        if (!row.contains(key)) bad_input("{} is missing", key);
    }
    return {.size = required<int64_t>(row, "size"),
            .count = stored<int64_t>(row, "count"),
            .type = stored<std::string>(row, "type").value_or(""),
            .redop = stored<std::string>(row, "redop"),
            .root = stored<int>(row, "root"),
            .out_of_place = stored_half(row, "out_of_place"),
            .in_place = stored_half(row, "in_place"),
            .format = row.value("format", ""),
            .speed_up = optional_figure(row, "speed_up"),
            .rel_l2 = optional_figure(row, "rel_l2"),
            .tflops = optional_figure(row, "tflops")};
}

PerfRun perf_run_from_json(const Json& json) {
    if (!json.at("results").is_array()) bad_input("results is not a list");
    PerfRun run{.test_version = stored<std::string>(json, "test_version").value_or("")};
    run.collective = stored<std::string>(json, "collective").value_or("");
    run.transport = stored<std::string>(json, "transport").value_or("");
    const Names names = stored<Names>(json, "use_device").value_or(Names());
    for (size_t i = 0; i < names.size(); ++i) {
        const std::string host = json.contains("devices") ? json["devices"].at(i).value("host", "") : "";
        run.devices.push_back({static_cast<int>(i), host, names[i]});
    }
    for (const Json& row : json["results"]) run.rows.push_back(perf_row_from_json(row));
    run.failed_checks = stored<int64_t>(json, "failed_checks");
    run.avg_bus_bw = optional_figure(json, "avg_bus_bw");
    run.footer_failed = json.value("footer_failed", false);
    return run;
}

}  // namespace rankcheck
