// The content of a saved case's files.
#include "cases/saved_case.h"
#include "core/convert.h"
#include "core/rank_pattern.h"
#include "core/safetensors_header.h"
#include "python/binding/binding.h"

namespace rankcheck::python {
namespace {

// In the tensor's own type if the format has it, and else in one that holds its values.
std::string stored_values(const Tensor& tensor, DType stored) {
    if (stored == tensor.dtype) return {reinterpret_cast<const char*>(tensor.bytes->data()), tensor.bytes->size()};
    std::string bytes(elements(tensor.shape) * size_of(stored), '\0');
    store_array(stored, unpack(tensor.dtype, *tensor.bytes), bytes.data());
    return bytes;
}

std::string safetensors_of(const NamedTensors& tensors, int rank) {
    std::vector<StoredValues> stored;
    for (const auto& [name, by_rank] : tensors) {
        const Tensor& tensor = by_rank.at(by_rank.size() == 1 ? 0 : rank);  // one may stand for all
        const DType dtype = safetensors_holds(tensor.dtype) ? tensor.dtype : DType::Fp32;
        stored.push_back({{name, tensor.shape, dtype}, stored_values(tensor, dtype)});
    }
    return safetensors_file(std::move(stored));
}

}  // namespace

std::map<std::string, std::string> saved_files(const Plan& plan, uint64_t seed, const NamedTensors& inputs,
                                               const NamedTensors& outputs) {
    const Case& source = plan.source();
    std::string text = fmt::format("[[case]]\nname = {}\nop = \"{}\"\nranks = {}\n", Value::of_text(source.name).toml(),
                                   plan.type().name, plan.ranks());
    for (const Value& key : source.keys.items) {
        if (!contains({"name", "op", "ranks"}, key.key)) text += fmt::format("{} = {}\n", key.key, key.toml());
    }
    if (!source.arithmetic.items.empty()) text += fmt::format("arithmetic = {}\n", source.arithmetic.toml());
    if (!inputs.empty()) text += "[case.inputs]\n";
    for (const auto& [name, by_rank] : inputs) text += fmt::format("{0} = \"{1}:{0}\"\n", name, saved_case::kInputs);
    std::map<std::string, std::string> files = {{std::string(saved_case::kCase), text},
                                                {std::string(saved_case::kSeed), fmt::format("seed = {}\n", seed)}};
    for (int rank = 0; rank < plan.ranks(); ++rank) {
        if (!inputs.empty()) {
            files[name_for_rank(std::string(saved_case::kInputs), rank)] = safetensors_of(inputs, rank);
        }
        files[name_for_rank(std::string(saved_case::kOutputs), rank)] = safetensors_of(outputs, rank);
    }
    return files;
}

}  // namespace rankcheck::python
