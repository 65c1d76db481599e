#include "cases/case_file.h"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <filesystem>

#include "cases/toml.h"
#include "core/keys.h"

namespace rankcheck {
namespace {

// Takes a sub-table out of a case.
Value take_table(Value& entry, const Keys& keys, const std::string& name) {
    const Value* found = entry.find(name);
    if (found != nullptr && found->kind != Value::Kind::Table) {
        keys.fail(name, "{0} must be a table, written [case.{0}]", name);
    }
    Value table = found != nullptr ? *found : Value{.origin = entry.origin};
    entry.erase(name);
    return table;
}

std::string text_of(const Value& entry, const Keys& keys, const std::string& name) {
    const Value* found = entry.find(name);
    if (found == nullptr) return "";
    if (found->kind != Value::Kind::Text || found->text.empty()) {
        keys.fail(name, "{} must be text in quotes, and not empty", printable(name));
    }
    return found->text;
}

// An input is "x.npy", or { file = "x.bin", dtype = "fp16", shape = [4, 1024] }.
std::string file_of(const Value& input, const Case& owner) {
    if (input.kind != Value::Kind::Table) return text_of(owner.inputs, Keys(owner.inputs, owner.subject()), input.key);
    const Keys keys(input, fmt::format("{}: input {}", owner.subject(), printable(input.key)));
    keys.refuse_unknown({"file", "dtype", "shape"});
    if (!keys.has("file")) keys.fail("file", "file is missing");
    return text_of(input, keys, "file");
}

// The part of a swept case's name for one value: "bf16" for text, and "group=32" for anything else.
std::string sweep_label(const std::string& key, const Value& value) {
    if (value.kind == Value::Kind::Text) return boost::to_lower_copy(value.text);
    std::string text = value.toml();
    for (const char* dropped : {" ", "[", "]", "{", "}"}) text = boost::replace_all_copy(text, dropped, "");
    return key + "=" + boost::replace_all_copy(text, ",", "_");
}

std::vector<Case> expand(const Case& base, const Value& sweep) {
    const Keys keys(sweep, base.subject());
    std::vector<Case> cases{base};
    for (const Value& axis : sweep.items) {
        const std::string key = printable(axis.key);
        if (axis.kind != Value::Kind::List || axis.items.empty()) {
            keys.fail(axis.key, "sweep: {} must be a list of at least one value", key);
        }
        if (contains({"name", "op", "inputs", "arithmetic", "sweep"}, axis.key)) {
            keys.fail(axis.key, "sweep: {} cannot be swept", key);
        }
        if (base.keys.find(axis.key) != nullptr) {
            keys.fail(axis.key, "sweep: {} is also a key of the case; give it once", key);
        }
        if (cases.size() * axis.items.size() > kMostCases) keys.fail(axis.key, "sweep: more than {} cases", kMostCases);
        std::vector<Case> product;
        for (const Case& each : cases) {
            for (const Value& value : axis.items) {
                Case& next = product.emplace_back(each);
                next.keys.set(axis.key, value);
                next.name += "-" + sweep_label(axis.key, value);
            }
        }
        cases = std::move(product);
    }
    return cases;
}

std::vector<Case> cases_of_entry(Value entry, const std::string& path, const Value& pinned) {
    Case base{.name = text_of(entry, Keys(entry, "[[case]]"), "name")};
    const Keys keys(entry, base.name.empty() ? "[[case]]" : base.subject());
    base.op = text_of(entry, keys, "op");
    if (base.op.empty()) keys.fail("op", "op is missing; add a line such as op = \"attention\"");
    if (base.name.empty()) base.name = boost::to_lower_copy(base.op);
    base.inputs = take_table(entry, keys, "inputs");
    base.arithmetic = take_table(entry, keys, "arithmetic");
    const std::filesystem::path folder = std::filesystem::path(path).parent_path();
    for (Value& input : base.inputs.items) input.text = folder / file_of(input, base);
    Value sweep = take_table(entry, keys, "sweep");
    for (Value& axis : sweep.items) {
        if (const Value* value = pinned.find(axis.key)) axis.items = {*value};
    }
    base.keys = std::move(entry);
    return expand(base, sweep);
}

}  // namespace

std::vector<Case> parse_cases(std::string_view text, const std::string& path, const Value& pinned) {
    const Value top = parse_toml(text, path);
    Keys file(top, "case file");
    for (const Value& item : top.items) {
        if (item.key != "case" || item.kind != Value::Kind::List) {
            file.fail(item.key, "unexpected '{}'; each case begins with [[case]]", printable(item.key));
        }
    }
    std::vector<Case> cases;
    for (const Value& entry : file.list("case", Value::Kind::Table)) {
        for (Case& each : cases_of_entry(entry, path, pinned)) cases.push_back(std::move(each));
        if (cases.size() > kMostCases) file.fail("case", "more than {} cases", kMostCases);
    }
    if (cases.empty()) file.fail("case", "there is no case in it; each begins with [[case]]");
    return cases;
}

std::string case_file_text(const Case& source, const std::string& keys) {
    std::string text = fmt::format("[[case]]\nname = {}\n{}", Value::of_text(source.name).toml(), keys);
    Value inputs = source.inputs;
    for (Value& input : inputs.items) {
        input.text = std::filesystem::absolute(input.text);
        if (input.kind == Value::Kind::Table) input.set("file", Value::of_text(input.text));
    }
    return inputs.items.empty() ? text : text + fmt::format("inputs = {}\n", inputs.toml());
}

}  // namespace rankcheck
