#include "cases/toml.h"

#include <toml++/toml.h>

#include <algorithm>
#include <functional>
#include <optional>

#include "core/error.h"
#include "core/text.h"

namespace rankcheck {
namespace {

// toml++ limits how deeply arrays and inline tables nest, but not dotted keys, and it walks its tree by recursion.
constexpr int kMostKeyParts = 8;
constexpr int kDeepestValue = 16;

using OriginOf = std::function<std::string(const toml::node&)>;

Value to_value(const toml::node& node, const OriginOf& origin_of, int depth = 0) {
    if (depth > kDeepestValue) {
        bad_input("{}: tables and lists are nested more than {} deep", printable(origin_of(node)), kDeepestValue);
    }
    Value value;
    if (const auto* table = node.as_table()) {
        std::vector<std::pair<std::string_view, const toml::node*>> entries;
        for (const auto& [key, item] : *table) entries.emplace_back(key.str(), &item);
        std::stable_sort(entries.begin(), entries.end(),
                         [](auto& a, auto& b) { return a.second->source().begin < b.second->source().begin; });
        for (const auto& [key, item] : entries) {
            value.items.emplace_back(to_value(*item, origin_of, depth + 1)).key = key;
        }
    } else if (const auto* array = node.as_array()) {
        value.kind = Value::Kind::List;
        for (const toml::node& item : *array) value.items.push_back(to_value(item, origin_of, depth + 1));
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

// The length of the string or comment with which `text` begins, or 1 if it begins with neither.
size_t skipped_length(std::string_view text) {
    if (text[0] == '#') return std::min(text.find('\n'), text.size());
    if (text[0] != '"' && text[0] != '\'') return 1;
    const std::string_view quote = text.substr(0, text.starts_with(std::string(3, text[0])) ? 3 : 1);
    size_t at = quote.size();
    while (at < text.size() && !text.substr(at).starts_with(quote)) at += text[at] == '\\' && text[0] == '"' ? 2 : 1;
    // A string in triple quotes may end in quotes of its own.
    return std::min(quote.size() == 3 ? text.find_first_not_of(text[0], at) : at + 1, text.size());
}

// Where the first key with too many parts lies. Outside strings and comments, only a key has two dots without a comma,
// an equals sign or the end of a line between them.
std::optional<size_t> find_deep_key(std::string_view text) {
    int parts = 1;
    for (size_t at = 0; at < text.size(); at += skipped_length(text.substr(at))) {
        if (text[at] == ',' || text[at] == '=' || text[at] == '\n') parts = 1;
        if (text[at] == '.' && ++parts > kMostKeyParts) return at;
    }
    return std::nullopt;
}

std::string line_of(std::string_view text, size_t line) {
    for (; line > 1 && text.find('\n') != std::string_view::npos; --line) text.remove_prefix(text.find('\n') + 1);
    return std::string(text.substr(0, std::min<size_t>(text.find_first_of("\r\n"), 100)));
}

std::string advice_for(const std::string& line) {
    if (line.find("“") != std::string::npos || line.find("”") != std::string::npos) return "use straight quotes";
    if (line.find("\u00A0") != std::string::npos) return "replace its no-break spaces with plain ones";
    if (line.starts_with("```")) return "leave out Markdown's fence";
    if (line.find('\\') != std::string::npos) return "write paths with / or in single quotes";
    return "write key = value, with text in quotes and true or false in lower case";
}

}  // namespace

Value parse_toml(std::string_view text, const std::string& name) {
    if (const std::optional<size_t> at = find_deep_key(text)) {
        const size_t line = 1 + std::count(text.begin(), text.begin() + *at, '\n');
        bad_input("{}:{}: a key has more than {} dotted parts, in '{}'; put text in quotes", printable(name), line,
                  kMostKeyParts, printable(line_of(text, line)));
    }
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
    if (find_deep_key(text)) {
        constexpr size_t kLongestShown = 100;
        bad_input("{}: a key has more than {} dotted parts", printable(origin.substr(0, kLongestShown)), kMostKeyParts);
    }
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
