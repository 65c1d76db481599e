#include "ops/mask.h"

#include <algorithm>
#include <cmath>

#include "core/parallel.h"

namespace rankcheck {

std::optional<Mask> Mask::read(const Description& description, const Shape& full) {
    Keys& keys = description.keys;
    const bool from_file = description.files.has("mask");
    Mask mask;
    mask.from_file_ = from_file;
    InputSpec& input = mask.input_ = {.name = "mask", .reading = InputSpec::Reading::Mask};
    if (from_file) {
        for (const char* key : {"mask", "mask_shape"}) {
            if (keys.has(key)) {
                keys.fail(key, "{} describes a generated mask, but one is among the inputs; leave it out", key);
            }
        }
        const StoredTensor& file = description.files.get("mask", 0);
        if (file.shapeless()) description.files.keys().fail("mask", "input mask is a raw file; give it a shape too");
        input.shape = file.shape();
        input.dtype = file.dtype() == DType::Bool ? DType::Bool
                      : is_integer(file.dtype())  ? DType::Int32
                                                  : description.dtype;
    } else {
        const size_t kind = keys.choice("mask", {"none", "float", "int", "bool"});
        if (kind == 0 && keys.has("mask_shape")) {
            keys.fail("mask_shape", "mask_shape needs mask = \"float\", \"int\" or \"bool\"");
        }
        if (kind == 0 && keys.has("mask_dtype")) keys.fail("mask_dtype", "mask_dtype needs a float mask");
        if (kind == 0) return std::nullopt;
        input.shape = keys.integers("mask_shape", 1).value_or(Shape{full[2], full[3]});
        input.dtype = kind == 1 ? description.dtype : kind == 2 ? DType::Int32 : DType::Bool;
    }

    if (keys.has("mask_dtype")) {
        if (is_integer(input.dtype)) {
            keys.fail("mask_dtype", "mask_dtype is for a float mask, and this one only hides keys");
        }
        input.dtype = keys.dtype("mask_dtype", {DType::Fp32, DType::Fp16, DType::Bf16});
        if (input.dtype != DType::Fp32 && input.dtype != description.dtype) {
            keys.fail("mask_dtype", "mask_dtype must be fp32 or the case's dtype, {}", name_of(description.dtype));
        }
    }
    mask.padded_ = input.shape;
    while (mask.padded_.size() < full.size()) mask.padded_.insert(mask.padded_.begin(), 1);
    bool broadcasts = mask.padded_.size() == full.size();
    for (size_t axis = 0; axis < full.size(); ++axis) {
        broadcasts = broadcasts && (mask.padded_[axis] == 1 || mask.padded_[axis] == full[axis]);
    }
    if (!broadcasts) {
        (from_file ? description.files.keys() : keys)
            .fail(from_file ? "mask" : "mask_shape", "{} {} does not broadcast to [batch, heads, q_len, kv_len] = {}",
                  from_file ? "a mask of shape" : "mask_shape", to_string(input.shape), to_string(full));
    }
    elements(input.shape);
    input.generate = mask_generator(input.dtype, mask.padded_[3]);
    return mask;
}

void Mask::attach(Execution& execution, kernels::AttentionArgs& args) const {
    using kernels::MaskKind;
    const auto stride = [this](size_t axis) {
        return padded_[axis] == 1 ? 0
                                  : elements(Shape(padded_.begin() + static_cast<ptrdiff_t>(axis) + 1, padded_.end()));
    };
    args.mask_kind = input_.dtype == DType::Bool    ? MaskKind::Bool
                     : input_.dtype == DType::Int32 ? MaskKind::Integer
                     : input_.dtype == args.dtype   ? MaskKind::Additive
                                                    : MaskKind::AdditiveFp32;
    args.mask = execution.buffer("mask");
    args.mask_strides = {.batch = stride(0), .token = stride(2), .head = stride(1)};
    args.mask_key_stride = stride(3);
}

void Mask::apply(const Inputs& inputs, int rank, int64_t batch, int64_t query, int64_t head, int64_t first_key,
                 std::span<double> bias) const {
    std::vector<float> row(std::min(padded_[3], std::ssize(bias)));
    const int64_t index = (batch % padded_[0] * padded_[1] + head % padded_[1]) * padded_[2] + query % padded_[2];
    inputs.read("mask", rank, index * padded_[3] + first_key % padded_[3], row);
    for (size_t key = 0; key < bias.size(); ++key) {
        const float value = row[key % row.size()];
        bias[key] += !is_integer(input_.dtype) ? value : value == 0 ? -HUGE_VAL : 0;
    }
}

Mask::RowTest Mask::padding_test(const Inputs& inputs, int rank, DType dtype,
                                 const std::function<Range(int64_t)>& sight, int64_t queries) const {
    if (is_integer(input_.dtype) || !from_file_) return nullptr;
    std::vector<char> padding(padded_[0] * padded_[1] * queries);
    parallel_for(std::ssize(padding), [&](int64_t index) {
        const Range keys = sight(index % queries);
        std::vector<double> bias(keys.end);
        apply(inputs, rank, index / queries / padded_[1], index % queries, index / queries % padded_[1], 0, bias);
        const double top = keys.size() > 0 ? *std::max_element(bias.begin() + keys.begin, bias.end()) : -HUGE_VAL;
        padding[index] = top <= -info(dtype).max && top > -HUGE_VAL ? 1 : 0;
    });
    return [this, queries, padding = std::move(padding)](int64_t batch, int64_t query, int64_t head) {
        return padding[(batch % padded_[0] * padded_[1] + head % padded_[1]) * queries + query] != 0;
    };
}

}  // namespace rankcheck
