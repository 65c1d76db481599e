#include "ops/input_files.h"

#include <algorithm>
#include <boost/algorithm/string/join.hpp>

#include "core/rank_pattern.h"

namespace rankcheck {
namespace {

TensorHints declared_hints(const Value& input, const std::string& subject) {
    const std::string name = printable(input.key);
    TensorHints hints{.how_to_declare = fmt::format(R"(write {} = {{ file = "...", dtype = "..." }})", name)};
    Keys keys(input, fmt::format("{}: input {}", subject, name));
    if (keys.has("dtype")) {
        hints.dtype = parse_dtype(keys.word("dtype"));
        if (!hints.dtype) keys.fail("dtype", "{}", unknown_dtype(input.find("dtype")->text));
    }
    hints.shape = keys.integers("shape", 1);
    if (hints.shape && !parse_shape(to_string(*hints.shape))) keys.fail("shape", "shape is empty or too large");
    return hints;
}

}  // namespace

InputFiles::InputFiles(const Value& inputs, const std::string& subject, TensorReader reader)
    : inputs_(inputs), keys_(inputs, subject), reader_(std::move(reader)) {
    for (const Value& input : inputs.items) hints_[input.key] = declared_hints(input, subject);
}

void InputFiles::assume_type(const std::string& name, DType opaque, std::optional<DType> raw) {
    hints_[name].opaque_dtype = opaque;
    hints_[name].raw_dtype = raw;
}

void InputFiles::for_input(const std::string& name, const std::function<void()>& step) const {
    try {
        step();
    } catch (const Error& error) {
        keys_.fail(name, "input {}: {}", name, error.what());
    }
}

const StoredTensor& InputFiles::get(const std::string& name, int rank) const {
    const std::string path = name_for_rank(inputs_.find(name)->text, rank);
    const std::lock_guard lock(mutex_);
    std::unique_ptr<StoredTensor>& tensor = opened_[name + '\n' + path];
    if (tensor) return *tensor;
    for_input(name, [&] {
        std::unique_ptr<StoredTensor> opened = reader_.open(path, hints_.at(name));
        if (elements(opened->shape()) == 0 && !contains(may_be_empty_, name)) {
            bad_input("{} is empty: its shape is {}", printable(opened->name()), to_string(opened->shape()));
        }
        tensor = std::move(opened);
    });
    return *tensor;
}

int InputFiles::count_ranks() const {
    int most = 1;
    for (const Value& input : inputs_.items) {
        if (!has_rank_place(input.text)) continue;
        for_input(input.key, [&] { most = std::max(most, reader_.count_ranks(input.text)); });
    }
    return most;
}

void InputFiles::refuse_capture(int captured, int job_ranks) const {
    const auto input = std::find_if(inputs_.items.begin(), inputs_.items.end(), [&](const Value& each) {
        return has_rank_place(each.text) && reader_.count_ranks(each.text) == captured;
    });
    const Value& named = input != inputs_.items.end() ? *input : inputs_.items.front();
    keys_.fail(named.key, "input {}: {} exists, but the job has {}; start {}, or set ranks = {} to use a part",
               named.key, printable(name_for_rank(named.text, job_ranks)), plural(job_ranks, "rank"), captured,
               job_ranks);
}

std::string InputFiles::first_shapeless() const {
    for (const Value& input : inputs_.items) {
        if (!has_shape(input.key)) return input.key;
    }
    return "";
}

Shape InputFiles::shape(const std::string& name, int rank, const Names& axes) const {
    const StoredTensor& file = get(name, rank);
    Names all = leading_axes_;
    all.insert(all.end(), axes.begin(), axes.end());
    if (file.shape().size() != all.size()) {
        keys_.fail(name, "input {}: {} has shape {}, but must be [{}]", name, printable(file.name()),
                   to_string(file.shape()), boost::join(all, ", "));
    }
    return {file.shape().begin() + std::ssize(leading_axes_), file.shape().end()};
}

}  // namespace rankcheck
