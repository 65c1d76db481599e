#include "trial/messages.h"

#include <nlohmann/json.hpp>

template <class T>
struct nlohmann::adl_serializer<std::optional<T>> {
    static void to_json(json& out, const std::optional<T>& value) { out = value ? json(*value) : json(); }
    static void from_json(const json& in, std::optional<T>& value) {
        value = in.is_null() ? std::nullopt : std::optional(in.get<T>());
    }
};

namespace rankcheck {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Place, host, device, uuid, device_index, bus_id, pid)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Metrics, mae, max_ae, mse, rmse, cos_sim, rel_mae, least_norm, rel_l2)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LimitRatios, bound, peak, spread, bias, local, unbounded, coverage)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FirstWrong, count, index, actual, golden)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Verdict, status, metrics, ratios, table_pass, reasons, first_wrong)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Offender, coordinates, actual, golden, allowed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Diagnosis, text, rank, may_be_rounding)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ErrorMap, row_axes, column_axes, rows, columns, cells)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankResult, rank, output, dtype, verdict, diagnosis, hint, remarks, worst, map,
                                   kernel, time_us, own_us, tflops, gbps, bytes_sent, digest, timestamp)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Suspect, rank, peer, stage, detail)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LinkDigest, peer, digest)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Evidence, rank, failed, findings, memory_changed, unchecked, unless_misled, sent,
                                   received, arrivals_right, library_summed)

// MessagePack, because JSON text has no NaN or infinity.
template <class Record>
std::string to_message(const Record& record) {
    std::string message;
    nlohmann::json::to_msgpack(nlohmann::json(record), message);
    return message;
}

template <class Record>
std::vector<Record> from_messages(const std::vector<std::string>& messages) {
    std::vector<Record> records;
    records.reserve(messages.size());
    for (const std::string& message : messages) records.push_back(nlohmann::json::from_msgpack(message).get<Record>());
    return records;
}

template std::string to_message(const Place&);
template std::string to_message(const RankResult&);
template std::string to_message(const Evidence&);
template std::vector<Place> from_messages(const std::vector<std::string>&);
template std::vector<RankResult> from_messages(const std::vector<std::string>&);
template std::vector<Evidence> from_messages(const std::vector<std::string>&);

}  // namespace rankcheck
