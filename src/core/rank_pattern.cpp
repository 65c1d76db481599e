#include "core/rank_pattern.h"

#include <fmt/core.h>

namespace rankcheck {
namespace {

struct RankPlace {
    size_t at = std::string_view::npos;
    size_t length = 0;
    int digits = 1;
};

RankPlace first_place(std::string_view pattern) {
    constexpr std::string_view kStart = "{rank";
    for (size_t at = pattern.find(kStart); at != std::string_view::npos; at = pattern.find(kStart, at + 1)) {
        const std::string_view rest = pattern.substr(at + kStart.size());
        if (rest.starts_with('}')) return {at, kStart.size() + 1};
        if (!rest.starts_with(":0") || rest.size() < 4 || rest[2] < '1' || rest[2] > '9') continue;
        const size_t end = rest[3] == 'd' ? 4 : 3;
        if (rest.substr(end).starts_with('}')) return {at, kStart.size() + end + 1, rest[2] - '0'};
    }
    return {};
}

}  // namespace

size_t find_rank_place(std::string_view pattern) {
    return first_place(pattern).at;
}

bool has_rank_place(std::string_view pattern) {
    return find_rank_place(pattern) != std::string_view::npos;
}

std::string name_for_rank(std::string pattern, int rank) {
    std::string name;
    for (RankPlace place; (place = first_place(pattern)).length > 0; pattern.erase(0, place.at + place.length)) {
        name += fmt::format("{}{:0{}}", pattern.substr(0, place.at), rank, place.digits);
    }
    return name + pattern;
}

std::optional<int> rank_in_name(const std::string& pattern, std::string_view name) {
    int rank = 0;
    for (size_t at = find_rank_place(pattern); at < name.size() && name[at] >= '0' && name[at] <= '9'; ++at) {
        rank = 10 * rank + (name[at] - '0');
        if (rank >= kMostRanks) break;
        if (name_for_rank(pattern, rank) == name) return rank;
    }
    return std::nullopt;
}

}  // namespace rankcheck
