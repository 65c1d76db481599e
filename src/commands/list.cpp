#include "commands/list.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/join.hpp>
#include <exception>
#include <span>

#include "io/tensor_reader.h"
#include "ops/plan.h"
#include "ops/profiles.h"
#include "ops/quantizers.h"
#include "trial/faults/catalogue.h"

namespace rankcheck {
namespace {

// Not an Error, so that it passes through the code that adds a case's name to those.
struct InputsUnreadable : std::exception {};

template <class Read>
auto unless_unreadable(Read read) {
    return [read](const auto&... arguments) {
        try {
            return read(arguments...);
        } catch (const Error&) {
            throw InputsUnreadable();
        }
    };
}

// Refuses a case that `run` would refuse on `ranks`. Input files that cannot be read are no reason: they may not have
// been captured yet, or lie on another machine.
void check_on_ranks(Case listed, std::optional<int> ranks) {
    try {
        const TensorReader reader{unless_unreadable(tensor_reader().open),
                                  unless_unreadable(tensor_reader().count_ranks)};
        const Plan plan(listed, reader, std::nullopt, ranks);
        return;
    } catch (const InputsUnreadable&) {
        listed.inputs.items.clear();
    }
    try {
        const Plan plan(listed, tensor_reader(), std::nullopt, ranks);
    } catch (const InvalidKey&) {
        throw;
    } catch (const Error&) {
        // The keys may not fit the default shapes, and still fit those of the files.
    }
}

// Refuses a case that fits no rank count. A list may have an entry for each rank, so its length is tried as the count.
void check_listed_case(const Case& listed) {
    std::vector<std::optional<int>> counts;
    for (const Value& key : listed.keys.items) {
        if (key.kind == Value::Kind::List && !key.items.empty()) counts.emplace_back(key.items.size());
    }
    counts.emplace_back(std::nullopt);
    std::exception_ptr first_refusal;
    for (const std::optional<int> ranks : counts) {
        try {
            return check_on_ranks(listed, ranks);
        } catch (const InvalidKey&) {
            throw;
        } catch (const Error&) {
            if (!first_refusal) first_refusal = std::current_exception();
        }
    }
    std::rethrow_exception(first_refusal);
}

bool applies_to_all(const Fault& fault) {
    return std::all_of(operator_types().begin(), operator_types().end(),
                       [&](const OperatorType& type) { return applies_to(fault, type); });
}

// Prints the names of the faults that are `wanted`, in the column of the keys' help.
void print_fault_names(const std::function<bool(const Fault&)>& wanted) {
    constexpr size_t kNamesInALine = 5;
    Names names;
    for (const Fault& fault : faults()) {
        if (wanted(fault)) names.push_back(fault.name);
    }
    for (size_t first = 0; first < names.size(); first += kNamesInALine) {
        const auto line = std::span(names).subspan(first, std::min(kNamesInALine, names.size() - first));
        fmt::print("    {:<16} {}\n", first == 0 ? "--inject" : "", fmt::join(line, " "));
    }
}

}  // namespace

void list_overview() {
    fmt::print("Suites (`rankcheck list SUITE` shows the cases of one):\n");
    for (const Suite& suite : suites()) {
        const std::string_view comment = suite.text.substr(2, suite.text.find('\n') - 2);
        fmt::print("  {:<18} {:>3} cases. {}\n", suite.name,
                   select_cases({.sources = {std::string(suite.name)}}).size(), comment);
    }
    const auto print_keys = [](const std::vector<KeyHelp>& keys) {
        for (const KeyHelp& key : keys) fmt::print("    {:<16} {}\n", key.name, key.help);
    };
    fmt::print("\nOperators, with their keys and the faults that apply to them:\n  all\n");
    print_keys(common_keys());
    print_fault_names(applies_to_all);
    for (const OperatorType& type : operator_types()) {
        fmt::print("  {}: {}\n", type.name, type.summary);
        print_keys(type.keys);
        print_fault_names([&](const Fault& fault) { return applies_to(fault, type) && !applies_to_all(fault); });
    }
    fmt::print("\nKnown kernels, for `like` in [case.arithmetic]:\n");
    for (const Profile& profile : profiles()) {
        Names keys;
        for (const auto& [key, value] : profile.keys) keys.push_back(key + " = " + value);
        for (const auto& [key, value] : profile.gradient_keys.value_or(Profile::Declared{})) {
            keys.push_back(key + " = " + value + " (gradients)");
        }
        fmt::print("  {:<22} {}\n  {:<22} from {}\n", profile.name,
                   keys.empty() ? "the defaults" : boost::join(keys, ", "), "", profile.source);
    }
    fmt::print("\nKnown quantizers, for the key `quantizer`:\n");
    for (const NamedQuantizer& each : named_quantizers()) {
        fmt::print("  {:<25} {}\n  {:<25} from {}\n", each.name, each.keys, "", each.source);
    }
    fmt::print("\n`rankcheck list faults` says what each fault does.\n");
}

void list_cases(const Selection& selection) {
    const std::vector<Case> cases = select_cases(selection);
    for (const Case& each : cases) check_listed_case(each);
    for (const Case& each : cases) {
        Names keys;
        for (const Value& key : each.keys.items) {
            if (key.key != "name" && key.key != "op") {
                keys.push_back(key.key + "=" + (key.kind == Value::Kind::Text ? key.text : key.toml()));
            }
        }
        fmt::print("{:<40} {:<18} {}\n", printable(each.name), printable(each.op), printable(boost::join(keys, " ")));
    }
}

void list_faults() {
    const auto section = [](const char* title, bool harmless, bool in_selftest) {
        fmt::print("{}\n", title);
        for (const Fault& fault : faults()) {
            if (fault.harmless == harmless && fault.in_selftest() == in_selftest) {
                fmt::print("  {:<20} {}\n", fault.name, fault.summary);
            }
        }
    };
    section("Faults, for --inject FAULT[@RANK]:", false, true);
    section("\nRight variants, which must pass:", true, true);
    section("\nFaults of a whole job, which selftest leaves out:", false, false);
}

}  // namespace rankcheck
