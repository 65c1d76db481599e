// The operators and the suites.
#include "cases/case_file.h"
#include "cases/suites.h"
#include "python/binding/binding.h"

namespace rankcheck::python {
namespace {

nb::list operator_records() {
    nb::list records;
    for (const OperatorType& type : operator_types()) {
        const nb::dict keys;
        for (const KeyHelp& key : concatenated({common_keys(), type.keys})) keys[key.name.c_str()] = key.help;
        const nb::dict record;
        record["name"] = type.name;
        record["summary"] = type.summary;
        record["communicates"] = type.communicates;
        record["same_on_all_ranks"] = type.same_on_all_ranks;
        record["inputs"] = type.inputs;
        record["optional_inputs"] = type.optional_inputs;
        record["keys"] = keys;
        record["tensor_keys"] = concatenated<std::string>({{"dtype", "data"}, type.tensor_keys});
        record["arithmetic"] = type.arithmetic;
        records.append(record);
    }
    return records;
}

nb::list cases_of_suite(const std::string& name) {
    const auto suite = std::ranges::find(suites(), name, &Suite::name);
    if (suite == suites().end()) {
        Names known;
        for (const Suite& each : suites()) known.emplace_back(each.name);
        bad_input("unknown suite '{}'; {}", printable(name), suggest(name, known));
    }
    nb::list cases;
    for (const Case& each : parse_cases(suite->text, "suite " + name)) {
        cases.append(nb::make_tuple(each.name, each.op, object_of(each.keys), object_of(each.arithmetic)));
    }
    return cases;
}

}  // namespace

void bind_catalogue(nb::module_& module) {
    module.def("operators", operator_records);
    module.def("cases_of_suite", cases_of_suite);
    module.def("suggest", [](const std::string& word, const Names& known) { return suggest(word, known); });
    module.def("printable", [](const std::string& text) { return printable(text); });
    module.def("ranks_text", ranks_text);
    module.def("aligned_columns", aligned_columns);
}

}  // namespace rankcheck::python
