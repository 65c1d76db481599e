#include "ops/packing.h"

#include <algorithm>

namespace rankcheck {
namespace {

std::vector<int64_t> read_offsets(Keys& keys, const char* key) {
    std::vector<int64_t> offsets = keys.integers(key, 0).value_or(std::vector<int64_t>{});
    if (!keys.has(key)) return offsets;
    if (!std::ranges::is_sorted(offsets)) keys.fail(key, "{} must not decrease, but is {}", key, to_string(offsets));
    if (offsets.size() < 2 || offsets.front() != 0 || offsets.back() == 0) {
        keys.fail(key, "{} must run from 0 to the number of tokens, but is {}", key, to_string(offsets));
    }
    return offsets;
}

}  // namespace

BufferSpec offsets_buffer(const std::vector<int64_t>& offsets) {
    Bytes bytes(offsets.size() * sizeof(int32_t));
    for (int64_t i = 0; i < std::ssize(offsets); ++i) {
        store(DType::Int32, bytes.data(), i, static_cast<double>(offsets[i]));
    }
    return {kOffsetsBuffer, std::ssize(bytes), bytes};
}

Packing::Packing(Keys& keys) : queries_(read_offsets(keys, "cu_seqlens")), keys_(read_offsets(keys, "cu_seqlens_k")) {
    if (keys_.empty()) keys_ = queries_;
    if (keys_.size() == queries_.size()) return;
    if (queries_.empty()) keys.fail("cu_seqlens_k", "cu_seqlens_k needs cu_seqlens, the offsets of the queries");
    keys.fail("cu_seqlens_k", "cu_seqlens_k has {}, but cu_seqlens has {}", plural(keys_.size() - 1, "sequence"),
              queries_.size() - 1);
}

const std::vector<KeyHelp>& Packing::keys() {
    static const std::vector<KeyHelp> kKeys = {
        {"cu_seqlens", "offsets of packed sequences, from 0 to q_len"},
        {"cu_seqlens_k", "those of their keys, from 0 to kv_len (default: cu_seqlens)"},
    };
    return kKeys;
}

BufferSpec Packing::workspace() const {
    return offsets_buffer(concatenated({queries_, keys_}));
}

void Packing::attach(Execution& execution, kernels::AttentionArgs& args) const {
    if (!packed()) return;
    args.cu_seqlens = reinterpret_cast<const int32_t*>(execution.buffer(kOffsetsBuffer));
    args.cu_seqlens_k = args.cu_seqlens + queries_.size();
    args.sequences = static_cast<int>(queries_.size()) - 1;
    for (size_t i = 1; i < queries_.size(); ++i) {
        args.longest_sequence = std::max(args.longest_sequence, static_cast<int>(queries_[i] - queries_[i - 1]));
        args.most_keys = std::max(args.most_keys, static_cast<int>(keys_[i] - keys_[i - 1]));
    }
}

}  // namespace rankcheck
