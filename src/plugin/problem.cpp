#include "plugin/problem.h"

#include <algorithm>
#include <utility>

#include "plugin/library.h"

namespace rankcheck {
namespace {

rankcheck_dtype plugin_dtype(DType dtype) {
    switch (dtype) {
        case DType::Fp32: return RANKCHECK_FP32;
        case DType::Fp16: return RANKCHECK_FP16;
        case DType::Bf16: return RANKCHECK_BF16;
        case DType::Fp8E4M3: return RANKCHECK_FP8_E4M3;
        case DType::Fp8E5M2: return RANKCHECK_FP8_E5M2;
        case DType::Fp8E4M3Fnuz: return RANKCHECK_FP8_E4M3FNUZ;
        case DType::Fp8E5M2Fnuz: return RANKCHECK_FP8_E5M2FNUZ;
        case DType::Fp6E2M3: return RANKCHECK_FP6_E2M3;
        case DType::Fp6E3M2: return RANKCHECK_FP6_E3M2;
        case DType::Fp4E2M1: return RANKCHECK_FP4_E2M1;
        case DType::HiFloat8: return RANKCHECK_HIFLOAT8;
        case DType::Fp8E8M0: return RANKCHECK_E8M0;
        case DType::Int4: return RANKCHECK_INT4;
        case DType::Int8: return RANKCHECK_INT8;
        case DType::Int32: return RANKCHECK_INT32;
        case DType::Bool: return RANKCHECK_BOOL;
        default: could_not_run("a plugin cannot be given a tensor of {}", name_of(dtype));
    }
}

rankcheck_kind plugin_kind(Value::Kind kind) {
    switch (kind) {
        case Value::Kind::Flag: return RANKCHECK_FLAG;
        case Value::Kind::Integer: return RANKCHECK_INTEGER;
        case Value::Kind::Real: return RANKCHECK_REAL;
        case Value::Kind::Text: return RANKCHECK_TEXT;
        case Value::Kind::List: return RANKCHECK_LIST;
        default: return RANKCHECK_TABLE;
    }
}

Shape row_major_strides(const Shape& shape) {
    Shape strides(shape.size(), 1);
    for (size_t axis = shape.size(); axis > 1; --axis) strides[axis - 2] = strides[axis - 1] * shape[axis - 1];
    return strides;
}

}  // namespace

PluginProblem::PluginProblem(const Plan& plan, const PluginSite& site, const Excerpt* excerpt) : group_(site.group) {
    for (const Value& key : plan.resolved().items) {
        const Value* own = excerpt != nullptr ? excerpt->keys.find(key.key) : nullptr;
        resolved_.items.push_back(own != nullptr ? *own : key);
    }
    keys_ = value(resolved_);
    const Operator& op = plan.op();
    for (const InputSpec& spec : op.inputs(site.rank)) {
        Shape shape = spec.shape;
        int64_t bytes = spec.device_bytes() + spec.unheld_bytes();
        if (spec.unheld_rows > 0) shape[0] += spec.unheld_rows;
        if (excerpt != nullptr && excerpt->input_rows.contains(spec.name)) {
            const int64_t rows = excerpt->input_rows.at(spec.name).size();
            bytes = bytes / std::exchange(shape[0], rows) * rows;
        }
        inputs_.push_back(tensor(spec.name, spec.dtype, shape, op.strides(spec.name), bytes));
    }
    for (const OutputSpec& output : excerpt != nullptr ? excerpt->outputs : op.outputs(site.rank)) {
        if (output.of_excerpts) continue;
        outputs_.push_back(tensor(output.name, output.dtype, output.shape, {}, output.bytes()));
    }
    for (int rank = 0; rank < plan.ranks(); ++rank) {
        rows_.push_back(excerpt != nullptr ? inputs_[0].shape[0] : op.rows(rank));
    }

    problem_ = {.op = plan.type().name.c_str(),
                .case_name = plan.name().c_str(),
                .keys = &keys_,
                .dtype = plugin_dtype(plan.dtype()),
                .input_count = static_cast<int32_t>(inputs_.size()),
                .output_count = static_cast<int32_t>(outputs_.size()),
                .backend = static_cast<int32_t>(plugin_code(site.backend)),
                .inputs = inputs_.data(),
                .outputs = outputs_.data(),
                .rank = site.rank,
                .ranks = plan.ranks(),
                .rows = rows_.data(),
                .mpi_comm = &group_,
                .nccl_comm = site.nccl_comm,
                .message = message_.data(),
                .message_size = message_.size(),
                .device = site.device_index};
}

rankcheck_tensor PluginProblem::tensor(const std::string& name, DType dtype, const Shape& shape, Shape strides,
                                       int64_t bytes) {
    if (strides.empty()) strides = row_major_strides(shape);
    const bool packed = info(dtype).bits < 8;
    return {.name = names_.emplace_back(name).c_str(),
            .dtype = plugin_dtype(dtype),
            .ndim = static_cast<int32_t>(shape.size()),
            .shape = extents_.emplace_back(shape).data(),
            .strides = packed ? nullptr : extents_.emplace_back(std::move(strides)).data(),
            .bytes = bytes};
}

rankcheck_value PluginProblem::value(const Value& source) {
    std::vector<rankcheck_value>& items = items_.emplace_back();
    for (const Value& item : source.items) items.push_back(value(item));
    return {.key = source.key.c_str(),
            .kind = plugin_kind(source.kind),
            .count = static_cast<int32_t>(items.size()),
            .integer = source.integer,
            .real = source.kind == Value::Kind::Integer ? static_cast<double>(source.integer) : source.real,
            .text = source.text.c_str(),
            .items = items.data()};
}

std::string PluginProblem::take_message() const {
    const std::string text(message_.begin(), std::find(message_.begin(), message_.end(), '\0'));
    message_.fill('\0');
    return printable(text.substr(0, text.find_last_not_of(" \n") + 1));
}

}  // namespace rankcheck
