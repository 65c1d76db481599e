// The parts of one line of a log: what launchers put before it, and what other writers put into it.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace rankcheck {

using Words = std::vector<std::string_view>;
using Hosts = std::set<std::string, std::less<>>;

constexpr bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

std::string_view trimmed(std::string_view text);
void split_words(std::string_view text, Words& words);

// Of the whole word.
std::optional<int64_t> integer_in(std::string_view word);
std::optional<int> int_in(std::string_view word);
std::optional<double> number_in(std::string_view word);

// In `shape`, 9 stands for any digit.
bool begins_like(std::string_view text, std::string_view shape);

// Takes the known prefixes off. `label` gets those that tell one writer from another, which leaves out times.
std::string_view without_prefixes(std::string_view line, std::string& label);

// A launcher labels each write, so a row may hold its label again.
std::string without_inner_labels(std::string_view text, std::string_view label);

// A message of the library or a failure of the test, which may begin in the middle of a row.
struct Interruption {
    enum class Kind { Debug, Warning, Failure };

    Kind kind;
    std::string_view before;   // ends in the host's name if that is not known and touches it
    std::string_view whole;    // from the host's name on
    std::string_view message;  // after "NCCL INFO"
};

// Learns the hosts' names as it goes.
std::optional<Interruption> find_interruption(std::string_view text, Hosts& hosts);

}  // namespace rankcheck
