#include "commands/named_outputs.h"

#include <algorithm>
#include <boost/algorithm/string/join.hpp>

#include "core/rank_pattern.h"
#include "io/file.h"
#include "io/rank_file.h"
#include "io/tensor_file.h"

namespace rankcheck {

namespace {

using NamesByOutput = std::map<std::string, std::string>;

// Empty if the word is a name by itself. An existing file's name may hold an equals sign.
std::string output_named_in(const std::string& word) {
    const size_t equals = word.find('=');
    const bool plain = equals != std::string::npos && word.find_first_of("/.:") > equals;
    const std::string first_part = name_for_rank(word.substr(0, word.find('/')), 0);
    return plain && !exists(split_tensor_name(first_part).file) ? word.substr(0, equals) : "";
}

// `name` with the output's tensor picked, if it is a file or a run's folder that holds one of that name.
std::optional<std::string> with_tensor_of(const std::string& output, const std::string& name) {
    const bool folder = is_folder(name);
    const TensorName first = split_tensor_name(folder ? rank_file_path(name, 0) : name_for_rank(name, 0));
    if (!first.tensor.empty() || !holds_named_tensors(first.file)) return std::nullopt;
    const Names held = tensor_names(first.file);
    for (const std::string& tensor : {output, "/" + output, "/actual/" + output}) {
        if (contains(held, tensor)) return folder ? name : name + ":" + tensor;
    }
    return std::nullopt;
}

NamesByOutput from_one_name(const std::vector<OutputSpec>& outputs, const std::string& name) {
    NamesByOutput names;
    for (const OutputSpec& output : outputs) {
        if (const auto picked = with_tensor_of(output.name, name)) names[output.name] = *picked;
    }
    if (names.empty()) names[outputs.front().name] = name;
    return names;
}

NamesByOutput from_assignments(const Plan& plan, const Names& words) {
    NamesByOutput names;
    for (const std::string& word : words) {
        const std::string output = output_named_in(word);
        if (output.empty()) {
            bad_input("'{}' does not say which output it is; write OUTPUT=FILE for each of: {}", printable(word),
                      boost::join(plan.output_names(), ", "));
        }
        plan.require_output(output);
        const std::string name = word.substr(output.size() + 1);
        if (name.empty()) bad_input("'{}' names no file", printable(word));
        if (!names.emplace(output, with_tensor_of(output, name).value_or(name)).second) {
            bad_input("the output '{}' is given twice", output);
        }
    }
    return names;
}

}  // namespace

NamedOutputs find_outputs(const Plan& plan, const CompareOptions& options) {
    const std::vector<OutputSpec> outputs = plan.outputs(0);
    const bool one_name = options.actual.size() == 1 && output_named_in(options.actual[0]).empty();
    const NamesByOutput names =
        one_name ? from_one_name(outputs, options.actual[0]) : from_assignments(plan, options.actual);
    NamedOutputs found;
    for (const OutputSpec& output : outputs) {
        if (!names.contains(output.name)) {
            if (!output.has_golden()) continue;
            bad_input(
                "the output '{0}' is missing; add {0}=FILE beside OUTPUT=FILE for the others, or give one safetensors, "
                ".npz or HDF5 file that holds them all by name",
                output.name);
        }
        // --shape is the first output's, and --dtype that of the outputs in the case's type.
        TensorHints hints = hints_of(options);
        if (&output != &outputs.front()) hints.shape.reset();
        if (hints.dtype && output.dtype != plan.dtype()) hints.dtype = output.dtype;
        const std::string& name = names.at(output.name);
        found.dumps.try_emplace(output.name, name, hints, output.name)
            .first->second.require_ranks(plan.job_ranks(), "the goldens are for");
        if (is_folder(name)) found.run_folders.push_back(name);
    }
    return found;
}

}  // namespace rankcheck
