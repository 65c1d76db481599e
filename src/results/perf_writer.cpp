#include "results/perf_writer.h"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/csv.h"
#include "results/json_fields.h"

namespace rankcheck {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
    return value ? Json(*value) : Json();
}

Json half_json(const std::optional<PerfHalf>& half) {
    if (!half) return nullptr;
    Json json;
    json["time"] = figure_json(half->time);
    json["alg_bw"] = figure_json(half->alg_bw);
    json["bus_bw"] = half->has_bus_bw ? figure_json(half->bus_bw) : Json();
    json["wrong"] = or_null(half->wrong);
    if (half->error) json["error"] = figure_json(*half->error);
    if (half->over_limit) json["over_limit"] = true;
    if (const auto& times = half->iterations) {
        json["i_min"] = figure_json(times->min);
        json["i_max"] = figure_json(times->max);
        json["i_p99"] = figure_json(times->p99);
        json["i_cv_percent"] = figure_json(times->cv_percent);
    }
    for (size_t rank = 0; rank < half->rank_times.size(); ++rank) {
        const RankTimes& times = half->rank_times[rank];
        Json& entry = json["rank_times"].emplace_back();
        entry["rank"] = rank;
        entry["mean"] = figure_json(times.mean);
        entry["min"] = figure_json(times.min);
        entry["p50"] = figure_json(times.p50);
        entry["p99"] = figure_json(times.p99);
        entry["max"] = figure_json(times.max);
    }
    for (const WrongData& wrong : half->wrong_data) {
        Json& entry = json["wrong_data"].emplace_back();
        entry["rank"] = wrong.rank;
        entry["count"] = wrong.count;
        entry["index"] = wrong.index;
        entry["actual"] = figure_json(wrong.actual);
        entry["expected"] = figure_json(wrong.expected);
    }
    return json;
}

Json device_json(const PerfDevice& device) {
    Json json;
    json["rank"] = device.rank;
    json["host"] = device.host;
    json["name"] = device.name;
    if (device.group) json["group"] = *device.group;
    if (device.pid) json["pid"] = *device.pid;
    if (device.index) json["device"] = *device.index;
    if (!device.bus_id.empty()) json["bus_id"] = device.bus_id;
    return json;
}

template <class T>
std::string cell_of(const std::optional<T>& value) {
    return value ? fmt::format("{}", *value) : "";
}

void append_half(Names& cells, const std::optional<PerfHalf>& half) {
    if (half) {
        for (const double value : {half->time, half->alg_bw}) cells.push_back(fmt::format("{}", value));
        cells.push_back(half->has_bus_bw ? fmt::format("{}", half->bus_bw) : "");
        cells.push_back(cell_of(half->wrong));
        cells.push_back(cell_of(half->error));
    } else {
        cells.resize(cells.size() + 5);
    }
}

}  // namespace

Json perf_row_json(const PerfRow& row) {
    Json json;
    json["size"] = row.size;
    json["count"] = or_null(row.count);
    json["type"] = text_or_null(row.type);
    json["redop"] = or_null(row.redop);
    json["root"] = or_null(row.root);
    json["out_of_place"] = half_json(row.out_of_place);
    json["in_place"] = half_json(row.in_place);
    if (!row.format.empty()) json["format"] = row.format;
    if (row.speed_up) json["speed_up"] = figure_json(*row.speed_up);
    if (row.rel_l2) json["rel_l2"] = figure_json(*row.rel_l2);
    if (row.tflops) json["tflops"] = figure_json(*row.tflops);
    if (!row.timestamp.empty()) json["timestamp"] = row.timestamp;
    if (!row.algo.empty()) json["algo"] = row.algo;
    if (!row.proto.empty()) json["proto"] = row.proto;
    if (row.channels) json["nchannels"] = *row.channels;
    return json;
}

Json perf_json(const PerfRun& run) {
    Json json;
    json["test_version"] = run.test_version;
    json["collective"] = run.collective.empty() ? Json() : Json(run.collective);
    json["use_device"] = Json::array();
    json["devices"] = Json::array();
    for (const PerfDevice& device : run.devices) {
        json["use_device"].push_back(device.name);
        json["devices"].push_back(device_json(device));
    }
    if (!run.versions.empty()) json["versions"] = run.versions;
    if (!run.library.empty()) json["library"] = run.library;
    if (!run.parameters.empty()) json["parameters"] = run.parameters;
    if (!run.transport.empty()) json["transport"] = run.transport;
    if (run.cpu_time) json["cpu_time"] = true;
    if (run.interleaved) json["interleaved"] = true;
    Json& results = json["results"] = Json::array();
    for (const PerfRow& row : run.rows) results.push_back(perf_row_json(row));
    json["failed_checks"] = or_null(run.failed_checks);
    json["avg_bus_bw"] = run.avg_bus_bw ? figure_json(*run.avg_bus_bw) : Json();
    json["footer_failed"] = run.footer_failed;
    for (const auto& [key, kept] :
         {std::pair{"errors", &run.errors}, {"unread_lines", &run.unread}, {"notes", &run.notes}}) {
        json[key] = kept->lines;
        if (kept->left_out > 0) json[std::string(key) + "_left_out"] = kept->left_out;
    }
    return json;
}

std::string perf_csv(const std::vector<PerfRun>& runs) {
    Names header = {"run", "collective", "test_version", "ranks", "size", "count", "type", "redop", "root"};
    for (const std::string half : {"out_of_place_", "in_place_"}) {
        for (const char* column : {"time", "alg_bw", "bus_bw", "wrong", "error"}) header.push_back(half + column);
    }
    header.insert(header.end(), {"format", "speed_up", "rel_l2", "timestamp", "algo", "proto", "nchannels", "tflops"});
    std::string text = csv_line(header);
    for (size_t index = 0; index < runs.size(); ++index) {
        const PerfRun& run = runs[index];
        for (const PerfRow& row : run.rows) {
            Names cells = {std::to_string(index + 1), defuse(run.collective),
                           defuse(run.test_version),  run.devices.empty() ? "" : std::to_string(run.devices.size()),
                           std::to_string(row.size),  cell_of(row.count),
                           defuse(row.type),          defuse(row.redop.value_or("")),
                           cell_of(row.root)};
            append_half(cells, row.out_of_place);
            append_half(cells, row.in_place);
            cells.insert(cells.end(),
                         {defuse(row.format), cell_of(row.speed_up), cell_of(row.rel_l2), defuse(row.timestamp),
                          defuse(row.algo), defuse(row.proto), cell_of(row.channels), cell_of(row.tflops)});
            text += csv_line(cells);
        }
    }
    return text;
}

}  // namespace rankcheck
