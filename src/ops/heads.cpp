#include "ops/heads.h"

#include <algorithm>
#include <cmath>

namespace rankcheck {

const std::vector<KeyHelp>& Heads::keys() {
    static const std::vector<KeyHelp> kKeys = {
        {"heads", "query heads"},
        {"kv_heads", "key and value heads; must divide heads (default: heads)"},
        {"head_dim", "1 to 576"},
        {"causal", "aligned bottom-right"},
        {"scale", "of the scores (default: 1 / sqrt(head_dim))"},
    };
    return kKeys;
}

Heads Heads::read(const Description& description, const Names& axes, int64_t default_heads) {
    const auto q = description.file_shape("q", axes);
    const auto k = description.file_shape("k", axes);
    const size_t axis = std::ranges::find(axes, "heads") - axes.begin();
    return read(description, FromFiles{q[axis], k[axis], q[axes.size() - 1]}, default_heads);
}

Heads Heads::read(const Description& description, const FromFiles& from_files, int64_t default_heads) {
    Keys& keys = description.keys;
    const int64_t heads = description.extent("heads", default_heads, from_files.heads);
    const int64_t kv_heads = description.implied_extent("kv_heads", heads, from_files.kv_heads);
    const int64_t dim = description.extent("head_dim", 64, from_files.dim);
    if (heads % kv_heads != 0) {
        keys.fail(keys.has("kv_heads") ? "kv_heads" : "heads", "heads ({}) must be a multiple of kv_heads ({})", heads,
                  kv_heads);
    }
    if (dim > kernels::kLargestHeadDim) {
        keys.fail("head_dim", "head_dim must be at most {}, not {}", kernels::kLargestHeadDim, dim);
    }
    const double scale = keys.real("scale", 1 / std::sqrt(static_cast<double>(dim)));
    if (!std::isfinite(round_to(DType::Fp32, scale))) keys.fail("scale", "scale must be finite in fp32, not {}", scale);
    return {description.dtype, heads, kv_heads, dim, scale, keys.flag("causal", false)};
}

void Heads::read_v_dim(const Description& description, std::optional<int64_t> from_file) {
    if (!description.keys.has("v_head_dim") && from_file.value_or(dim) == dim) return;
    v_dim = description.implied_extent("v_head_dim", dim, from_file);
    if (v_dim > kernels::kLargestHeadDim) {
        description.keys.fail("v_head_dim", "v_head_dim must be at most {}, not {}", kernels::kLargestHeadDim, v_dim);
    }
}

std::vector<InputSpec> Heads::inputs(const Description& description, const Shape& q_tokens,
                                     const Shape& kv_tokens) const {
    const auto input = [&](const char* name, Shape shape, int64_t count, Role role) {
        const int64_t width = role == Role::Value ? v_dim : dim;
        shape.insert(shape.end(), {count, width});
        elements(shape);
        return description.input(name, shape, role, width, count * width);
    };
    return {input("q", q_tokens, heads, Role::Query), input("k", kv_tokens, kv_heads, Role::Key),
            input("v", kv_tokens, kv_heads, Role::Value)};
}

InputSpec Heads::dout(const Description& description, Shape tokens) const {
    tokens.insert(tokens.end(), {heads, v_dim});
    elements(tokens);
    return description.input("dout", tokens, Role::Gradient, v_dim, heads * v_dim);
}

int64_t Heads::golden_bytes(int64_t kv_len) const {
    return golden::attention_working_bytes(kv_len, std::max(dim, v_dim));
}

kernels::AttentionArgs Heads::kernel_args() const {
    return {.dtype = dtype,
            .heads = static_cast<int>(heads),
            .head_dim = static_cast<int>(dim),
            .v_head_dim = static_cast<int>(v_dim),
            .heads_per_kv = static_cast<int>(per_kv()),
            .scale = static_cast<float>(scale),
            .right = causal ? 0 : -1};
}

golden::AttentionProblem Heads::golden_problem(const golden::Arithmetic& arithmetic) const {
    return {.dtype = dtype,
            .heads = heads,
            .head_dim = dim,
            .v_head_dim = v_dim,
            .heads_per_kv = per_kv(),
            .scale = scale,
            .arithmetic = arithmetic};
}

double estimate_pairs(int64_t queries, const std::function<Range(int64_t query)>& keys_in_sight) {
    const int64_t stride = ceil_div(queries, 1 << 14);
    double pairs = 0;
    for (int64_t query = 0; query < queries; query += stride) {
        pairs += static_cast<double>(keys_in_sight(query).size() * std::min(stride, queries - query));
    }
    return pairs;
}

}  // namespace rankcheck
