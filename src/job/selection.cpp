#include "job/selection.h"

#include <fnmatch.h>

#include <algorithm>
#include <boost/algorithm/string/join.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <map>
#include <set>

#include "cases/case_file.h"
#include "cases/toml.h"
#include "io/file.h"
#include "io/tensor_reader.h"
#include "ops/declarations.h"
#include "ops/profiles.h"

namespace rankcheck {
namespace {

std::vector<Case> cases_from(const std::string& source, const Value& settings) {
    Names known;
    for (const Suite& suite : suites()) {
        if (suite.name == source) return parse_cases(suite.text, "suite " + source, settings);
        known.emplace_back(suite.name);
    }
    if (!exists(source) && source.find_first_of("./") == std::string::npos) {
        bad_input("'{}' is neither a suite nor a file; {}", printable(source), suggest(source, known));
    }
    return parse_cases(read_text(source), source, settings);
}

std::vector<Case> gather_cases(const Selection& selection, const Value& settings) {
    const OperatorType* op = find_operator(selection.op);
    if (!selection.op.empty() && op == nullptr) {
        bad_input("--op: unknown op '{}'; {}", printable(selection.op), suggest(selection.op, operator_names()));
    }
    if (selection.sources.empty() && op != nullptr) {
        const Value empty{.origin = "--op " + op->name};
        return {{op->name, op->name, empty, empty, empty, {"--op", op->name}}};
    }
    std::vector<Case> cases;
    for (const std::string& source : selection.sources.empty() ? Names{"acceptance"} : selection.sources) {
        for (Case& each : cases_from(source, settings)) {
            // An unknown operator stays, to be reported.
            if (op != nullptr && find_operator(each.op) != op && find_operator(each.op) != nullptr) continue;
            each.source = {path_argument(source)};
            // Another operator's case may have the same name.
            if (op != nullptr) each.source.insert(each.source.end(), {"--op", op->name});
            cases.push_back(std::move(each));
        }
    }
    if (cases.empty()) {
        bad_input("--op {} selects nothing: no case of {} has that operator", selection.op,
                  printable(boost::join(selection.sources, ", ")));
    }
    return cases;
}

std::string literal_glob(const std::string& name) {
    std::string glob;
    for (const char c : name) {
        glob += (std::string_view("*?[\\").find(c) != std::string_view::npos ? "\\" : "") + std::string(1, c);
    }
    return glob;
}

void keep_matching(std::vector<Case>& cases, const Names& globs) {
    if (globs.empty()) return;
    Names names;
    for (const Case& each : cases) names.push_back(each.name);
    std::set<std::string> kept;
    for (const std::string& glob : globs) {
        bool found = false;
        for (const int flags : {0, FNM_CASEFOLD}) {
            for (const std::string& name : found ? Names{} : names) {
                if (glob != name && fnmatch(glob.c_str(), name.c_str(), flags) != 0) continue;
                kept.insert(name);
                found = true;
            }
        }
        if (!found) bad_input("--only '{}' selects nothing; {}", printable(glob), suggest(glob, names));
    }
    std::erase_if(cases, [&](const Case& each) { return !kept.contains(each.name); });
}

// Some declarations are only for gradients, and a known kernel only for the operators that it has.
Names settable_keys(const OperatorType& type, const Case& source, const Value& settings) {
    const auto backward_in = [&](const Value& keys) { return Keys(keys, source.subject()).flag("backward", false); };
    const bool sharded_gradients = contains(key_names(type), "backward") &&
                                   (backward_in(settings.find("backward") != nullptr ? settings : source.keys) ||
                                    source.inputs.find("dout") != nullptr);
    const Names& declared = sharded_gradients ? gradient_arithmetic_keys() : type.arithmetic;
    Names names = key_names(type);
    for (const std::string& key : declared) names.push_back("arithmetic." + key);
    const auto covers = [&](const Profile& profile) {
        return profile.covers(type.name, declared == gradient_arithmetic_keys());
    };
    if (std::ranges::any_of(profiles(), covers)) names.emplace_back("arithmetic.like");
    return names;
}

// Setting one of an operator's rival keys drops the others that the case file gave.
void drop_rivals(Value& keys, const Names& rivals, const Value& settings) {
    std::erase_if(keys.items,
                  [&](const Value& item) { return contains(rivals, item.key) && settings.find(item.key) == nullptr; });
}

std::string key_of_setting(const std::string& setting) {
    return boost::replace_all_copy(setting.substr(0, setting.find('=')), " ", "");
}

// `setting` is KEY=VALUE as it was typed, and `settings` holds the last value that was given for each key.
void apply_setting(std::vector<Case>& cases, const std::string& setting, const Value& settings) {
    const std::string key = key_of_setting(setting);
    const Value& value = *settings.find(key);
    Names known;
    for (Case& each : cases) {
        const OperatorType* type = find_operator(each.op);
        if (type == nullptr) return;
        const Names settable = settable_keys(*type, each, settings);
        std::copy_if(settable.begin(), settable.end(), std::back_inserter(known),
                     [&](const std::string& name) { return !contains(known, name); });
        if (!contains(settable, key)) continue;
        if (contains(type->rival_keys, key)) drop_rivals(each.keys, type->rival_keys, settings);
        const size_t dot = key.find('.');
        (dot == std::string::npos ? each.keys : each.arithmetic).set(key.substr(dot + 1), value);
        each.source.insert(each.source.end(), {"--set", setting});
    }
    if (!contains(known, key)) {
        bad_input("{}: unknown key '{}' for the selected cases; {}", printable(value.origin), printable(key),
                  suggest(key, known));
    }
}

void refuse_equal_names(const std::vector<Case>& cases) {
    std::map<std::string, const Case*> seen;
    for (const Case& each : cases) {
        const auto [earlier, is_new] = seen.try_emplace(each.name, &each);
        if (is_new) continue;
        bad_input("{}: {} has the same name as the one at {}; give each case its own", printable(each.keys.origin),
                  each.subject(), printable(earlier->second->keys.origin));
    }
}

}  // namespace

Value read_settings(const Names& settings) {
    Value table;
    for (const std::string& setting : settings) {
        const std::string origin = "--set " + setting;
        const size_t equals = setting.find('=');
        if (equals == std::string::npos || equals == 0) {
            bad_input("{}: write it as KEY=VALUE, such as dtype=fp16", printable(origin));
        }
        table.set(key_of_setting(setting), parse_setting(setting.substr(equals + 1), origin));
    }
    return table;
}

std::vector<Case> select_cases(const Selection& selection) {
    const Value settings = read_settings(selection.settings);
    std::vector<Case> cases = gather_cases(selection, settings);
    keep_matching(cases, selection.only);
    refuse_equal_names(cases);
    for (const std::string& setting : selection.settings) apply_setting(cases, setting, settings);
    if (selection.sources.empty() && !selection.op.empty()) return cases;
    for (Case& each : cases) each.source.push_back("--only=" + literal_glob(each.name));
    return cases;
}

std::vector<Plan> plan_cases(const Selection& selection, std::optional<int> job_ranks,
                             std::optional<int> fallback_ranks) {
    std::vector<Plan> plans;
    for (Case& each : select_cases(selection)) {
        plans.emplace_back(std::move(each), tensor_reader(), job_ranks, fallback_ranks);
    }
    return plans;
}

}  // namespace rankcheck
