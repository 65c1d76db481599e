#include "io/toml.h"

#include <toml++/toml.h>

#include <algorithm>
#include <functional>

#include "core/error.h"
#include "core/text.h"

namespace rankcheck {
namespace {

using OriginOf = std::function<std::string(const toml::node&)>;

Value to_value(const toml::node& node, const OriginOf& origin_of) {
    Value value;
    if (const auto* table = node.as_table()) {
        std::vector<std::pair<std::string_view, const toml::node*>> entries;
        for (const auto& [key, item] : *table) entries.emplace_back(key.str(), &item);
        std::stable_sort(entries.begin(), entries.end(),
                         [](auto& a, auto& b) { return a.second->source().begin < b.second->source().begin; });
        for (const auto& [key, item] : entries) value.items.emplace_back(to_value(*item, origin_of)).key = key;
    } else if (const auto* array = node.as_array()) {
        value.kind = Value::Kind::List;
        for (const toml::node& item : *array) value.items.push_back(to_value(item, origin_of));
    } else if (const auto* flag = node.as_boolean()) {
        value = Value::of_flag(flag->get());
    } else if (const auto* integer = node.as_integer()) {
        value = Value::of_integer(integer->get());
    } else if (const auto* real = node.as_floating_point()) {
        value = Value::of_real(real->get());
    } else if (const auto* text = node.as_string()) {
        if (text->get().find('\0') != std::string::npos) {
            bad_input("{}: text cannot hold a NUL character", printable(origin_of(node)));
        }
        value = Value::of_text(text->get());
    } else {
        bad_input("{}: no key takes a date or a time; put it in quotes if it is text", printable(origin_of(node)));
    }
    value.origin = origin_of(node);
    return value;
}

std::string line_of(std::string_view text, size_t line) {
    for (; line > 1 && text.find('\n') != std::string_view::npos; --line) text.remove_prefix(text.find('\n') + 1);
    return std::string(text.substr(0, std::min<size_t>(text.find_first_of("\r\n"), 100)));
}

std::string advice_for(const std::string& line) {
    if (line.find("“") != std::string::npos || line.find("”") != std::string::npos) return "use straight quotes";
    if (line.find('\\') != std::string::npos) return "write paths with / or in single quotes";
    return "write key = value, with text in quotes and true or false in lower case";
}

}  // namespace

Value parse_toml(std::string_view text, const std::string& name) {
    try {
        return to_value(toml::parse(text), [&](const toml::node& node) {
            return fmt::format("{}:{}", name, std::max(1U, node.source().begin.line));
        });
    } catch (const toml::parse_error& error) {
        const std::string line = line_of(text, error.source().begin.line);
        bad_input("{}:{}: not valid TOML: {}, in '{}'; {}", printable(name), error.source().begin.line,
                  printable(error.description()), printable(line), advice_for(line));
    }
}

Value parse_setting(std::string_view text, const std::string& origin) {
    try {
        const toml::table table = toml::parse("value = " + std::string(text));
        if (table.size() == 1) return to_value(*table.get("value"), [&](const toml::node&) { return origin; });
    } catch (const toml::parse_error& error) {
        if (text.starts_with('[') || text.starts_with('{')) {
            bad_input("{}: not a valid TOML value: {}", printable(origin), printable(error.description()));
        }
    }
    Value value = Value::of_text(std::string(text));
    value.origin = origin;
    return value;
}

}  // namespace rankcheck
