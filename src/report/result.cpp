#include "report/result.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <set>

namespace rankcheck {

std::string Place::text() const {
    return device_index < 0 ? "host " + host : fmt::format("host {}, GPU {} ({})", host, device_index, device);
}

Status CaseResult::status() const {
    Status worst = Status::Pass;
    for (const RankResult& row : rows) worst = std::max(worst, row.verdict.status);
    return worst;
}

std::vector<int> CaseResult::ranks_with(Status status) const {
    std::vector<int> result;
    for (const RankResult& row : rows) {
        if (row.verdict.status == status) result.push_back(row.rank);
    }
    return result;
}

std::vector<int> CaseResult::suspect_ranks() const {
    std::set<int> result;
    for (const Suspect& suspect : suspects) {
        result.insert(suspect.rank);
        if (suspect.peer >= 0) result.insert(suspect.peer);
    }
    return {result.begin(), result.end()};
}

std::vector<int> RunResult::suspect_ranks() const {
    std::set<int> result;
    for (const CaseResult& each : cases) {
        for (const int rank : each.suspect_ranks()) result.insert(rank);
    }
    return {result.begin(), result.end()};
}

std::string timestamp_now() {
    const std::time_t now = std::time(nullptr);
    std::tm utc{};
    std::array<char, 32> text{};
    std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%S+00:00", gmtime_r(&now, &utc));
    return text.data();
}

}  // namespace rankcheck
