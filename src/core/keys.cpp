#include "core/keys.h"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/join.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <cmath>
#include <span>

namespace rankcheck {

Keys::Keys(Value table, std::string subject) : table_(std::move(table)), subject_(std::move(subject)) {}

std::string Keys::located(std::string_view key, const std::string& message) const {
    const Value* value = table_.find(key);
    return fmt::format("{}: {}: {}", printable(value != nullptr ? value->origin : table_.origin), subject_, message);
}

void Keys::complain(std::string_view key, const std::string& message) const {
    bad_input("{}", located(key, message));
}

void Keys::refuse_unknown(const Names& known, std::string_view what) const {
    for (const Value& item : table_.items) {
        if (contains(known, item.key)) continue;
        throw InvalidKey(
            located(item.key, fmt::format("unknown {} '{}'; {}", what, printable(item.key), suggest(item.key, known))));
    }
}

const Value* Keys::typed(std::string_view key, Value::Kind kind, std::string_view expected) const {
    const Value* value = table_.find(key);
    if (value != nullptr && value->kind != kind) {
        const bool is_number = kind == Value::Kind::Integer || kind == Value::Kind::Real;
        const char* advice = is_number && value->kind == Value::Kind::Text ? "; a number has no quotes or unit" : "";
        throw InvalidKey(located(key, fmt::format("{} must be {}, not {}{}", key, expected, value->toml(), advice)));
    }
    return value;
}

std::string Keys::word(std::string_view key) const {
    const Value* value = table_.find(key);
    return value != nullptr ? boost::to_lower_copy(value->text) : "";
}

bool Keys::flag(std::string_view key, bool fallback) {
    bool result = fallback;
    if (const std::string spelled = word(key); spelled == "true" || spelled == "false") {
        result = spelled == "true";
    } else if (const Value* value = typed(key, Value::Kind::Flag, "true or false")) {
        result = value->integer != 0;
    }
    note(key, Value::of_flag(result));
    return result;
}

int64_t Keys::integer(std::string_view key, int64_t fallback, int64_t least, int64_t most) {
    const Value* value = typed(key, Value::Kind::Integer, "a whole number");
    const int64_t result = value != nullptr ? value->integer : fallback;
    if (result < least) fail(key, "{} must be at least {}, not {}", key, least, result);
    if (result > most) {
        fail(key, "{} must be at most {}, not {}{}", key, most, result,
             most == kLargest ? ", which cannot fit in memory" : "");
    }
    note(key, Value::of_integer(result));
    return result;
}

double Keys::real(std::string_view key, double fallback) {
    double result = fallback;
    if (const Value* value = table_.find(key); value != nullptr && value->kind == Value::Kind::Integer) {
        result = static_cast<double>(value->integer);
    } else if (word(key) == "inf" || word(key) == "infinity") {
        result = HUGE_VAL;
    } else if (value != nullptr) {
        result = typed(key, Value::Kind::Real, "a number")->real;
    }
    if (std::isnan(result)) fail(key, "{} must be a number, not nan", key);
    note(key, Value::of_real(result));
    return result;
}

size_t Keys::choice(std::string_view key, const Names& choices, size_t fallback) {
    size_t index = fallback;
    if (const Value* value = typed(key, Value::Kind::Text, "one of " + boost::join(choices, ", "))) {
        const auto plain = [](const std::string& name) {
            return boost::replace_all_copy(boost::to_lower_copy(name), "-", "_");
        };
        index = std::ranges::find(choices, plain(word(key)), plain) - choices.begin();
        if (index == choices.size()) {
            throw InvalidKey(located(
                key, fmt::format("unknown {} '{}'; {}", key, printable(value->text), suggest(value->text, choices))));
        }
    }
    note(key, Value::of_text(choices[index]));
    return index;
}

DType Keys::dtype(std::string_view key, const std::vector<DType>& choices, Names names) {
    for (const DType each : std::span(choices).subspan(names.size())) names.push_back(name_of(each));
    const auto named = std::find(choices.begin(), choices.end(), parse_dtype(word(key)));
    if (named == choices.end()) return choices[choice(key, names)];
    note(key, Value::of_text(names[named - choices.begin()]));
    return *named;
}

std::vector<Value> Keys::list(std::string_view key, Value::Kind item_kind) {
    const std::string_view expected = item_kind == Value::Kind::Integer ? "a list of whole numbers"
                                      : item_kind == Value::Kind::Table ? "a list of tables"
                                                                        : "a list of lists";
    const Value* value = typed(key, Value::Kind::List, expected);
    if (value == nullptr) return {};
    for (const Value& item : value->items) {
        if (item.kind != item_kind) fail(key, "{} must be {}, but holds {}", key, expected, item.toml());
    }
    note(key, *value);
    return value->items;
}

std::optional<std::vector<int64_t>> Keys::integers(std::string_view key, int64_t least) {
    if (!has(key)) return std::nullopt;
    std::vector<int64_t> result;
    for (const Value& item : list(key, Value::Kind::Integer)) {
        if (item.integer < least || item.integer > kLargest) {
            fail(key, "{} holds {}; its entries must lie between {} and {}", key, item.integer, least, kLargest);
        }
        result.push_back(item.integer);
    }
    return result;
}

}  // namespace rankcheck
