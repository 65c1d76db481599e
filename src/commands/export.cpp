#include "commands/export.h"

#include <algorithm>

#include "commands/cann_folder.h"
#include "core/convert.h"
#include "core/rank_pattern.h"
#include "io/file.h"
#include "io/npy.h"
#include "io/out_folder.h"
#include "io/safetensors.h"

namespace rankcheck {
namespace {

template <class Number>
std::string stored_as(DType dtype, const std::vector<Number>& values) {
    std::string bytes(values.size() * size_of(dtype), '\0');
    store_array(dtype, values, bytes.data());
    return bytes;
}

std::string stored_rows(const Expectation& golden) {
    return stored_as(DType::Int32, std::vector<double>(golden.row_of.begin(), golden.row_of.end()));
}

// The type itself if the format has it, else one that holds its values.
DType nearest_held(DType dtype, bool (*holds)(DType)) {
    return holds(dtype) ? dtype : is_integer(dtype) ? DType::Int8 : DType::Fp32;
}

void export_npy(const std::string& folder, int rank, const std::vector<HostInput>& inputs,
                const Expectations& goldens) {
    for (const HostInput& input : inputs) {
        const InputSpec& spec = input.spec;
        const DType dtype = nearest_held(spec.dtype, npy_holds);
        write_text(fmt::format("{}/{}_{}.npy", folder, spec.name, rank),
                   npy_header(spec.shape, dtype) + stored_as(dtype, input.values));
    }
    for (const auto& [output, golden] : goldens) {
        const std::string stem = folder + (output == kMainOutput ? "/golden" : "/golden-" + output);
        write_text(fmt::format("{}_{}.npy", stem, rank),
                   npy_header(golden.golden_shape(), DType::Fp64) + stored_as(DType::Fp64, golden.reference()));
        if (golden.row_of.empty()) continue;
        write_text(fmt::format("{}_rows_{}.npy", stem, rank),
                   npy_header(golden.rows_shape(), DType::Int32) + stored_rows(golden));
    }
}

void export_safetensors(const std::string& folder, int rank, const std::vector<HostInput>& inputs,
                        const Expectations& goldens) {
    std::vector<StoredValues> given;
    for (const HostInput& input : inputs) {
        const InputSpec& spec = input.spec;
        const DType dtype = nearest_held(spec.dtype, safetensors_holds);
        given.push_back({{spec.name, spec.shape, dtype}, stored_as(dtype, input.values)});
    }
    write_text(fmt::format("{}/inputs_{}.safetensors", folder, rank), safetensors_file(std::move(given)));
    std::vector<StoredValues> answers;
    for (const auto& [output, golden] : goldens) {
        answers.push_back({{output, golden.golden_shape(), DType::Fp64}, stored_as(DType::Fp64, golden.reference())});
        if (golden.row_of.empty()) continue;
        answers.push_back({{output == kMainOutput ? "rows" : output + "_rows", golden.rows_shape(), DType::Int32},
                           stored_rows(golden)});
    }
    write_text(fmt::format("{}/golden_{}.safetensors", folder, rank), safetensors_file(std::move(answers)));
}

void export_cann(const CannFolder& folder, const Plan& plan, int rank, const std::vector<HostInput>& inputs,
                 const Expectation& golden) {
    make_folders(folder.path);
    const auto write = [&](const char* pattern, const std::string& bytes) {
        write_text(folder.file(name_for_rank(pattern, rank)), bytes);
    };
    write(CannFolder::kCodes, stored_as(inputs[0].spec.dtype, inputs[0].values));
    write(CannFolder::kScales, stored_as(inputs[1].spec.dtype, inputs[1].values));
    write(CannFolder::kGolden, stored_as(golden.dtype, golden.reference()));
    if (rank > 0) return;
    std::string text =
        fmt::format("[[case]]\nname = {}\nop = \"{}\"\n", Value::of_text(plan.name()).toml(), plan.type().name);
    for (const Value& key : plan.resolved().items) {
        if (key.key != "data") text += fmt::format("{} = {}\n", key.key, key.toml());
    }
    write(CannFolder::kCase,
          text + fmt::format("inputs = {{x = \"{}\", scales = \"{}\"}}\n", CannFolder::kCodes, CannFolder::kScales));
}

}  // namespace

std::string cann_export_folder(const std::string& out, const Plan& plan) {
    const Shape shape = plan.outputs(0).front().shape;
    return out + "/" + CannFolder::name(plan.name(), shape[0], shape[1]);
}

void require_exportable(Export format, const Plan& plan) {
    if (format != Export::Cann) return;
    const std::vector<InputSpec> inputs = plan.op().inputs(0);
    if (inputs.back().name != "scales" || info(inputs[0].dtype).bits != 8) {
        bad_input(
            "--export cann: {} is not what CANN's operator takes: a quant_allreduce with prequantized = true and an "
            "8-bit format",
            plan.source().subject());
    }
    if (case_folder("", plan.name()) != "/" + plan.name()) {
        bad_input("--export cann: the name of {} cannot be part of a folder's name as it is", plan.source().subject());
    }
}

void export_rank(Export format, const std::string& out, const Plan& plan, int rank,
                 const std::vector<HostInput>& inputs, const Expectations& golden) {
    switch (format) {
        case Export::Npy: return export_npy(case_folder(out, plan.name()), rank, inputs, golden);
        case Export::Safetensors: return export_safetensors(case_folder(out, plan.name()), rank, inputs, golden);
        case Export::Cann:
            return export_cann({cann_export_folder(out, plan)}, plan, rank, inputs, golden.at(kMainOutput));
    }
}

}  // namespace rankcheck
