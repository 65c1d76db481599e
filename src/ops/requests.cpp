#include "ops/requests.h"

#include <algorithm>
#include <numeric>

#include "kernels/pages.h"

namespace rankcheck {
namespace {

// Where each of `count` items begins, and then the end of the last.
template <class Size>
std::vector<int64_t> offsets_of(int64_t count, const Size& size_of_item) {
    std::vector<int64_t> offsets = {0};
    for (int64_t i = 0; i < count; ++i) offsets.push_back(offsets.back() + size_of_item(i));
    return offsets;
}

int64_t partials_of_request(int64_t q_len, int64_t kv_len) {
    const int splits = kernels::paged_splits(q_len, kv_len);
    return splits > 1 ? q_len * splits : 0;
}

std::vector<int64_t> read_lengths(Keys& keys, const char* key, const std::vector<int64_t>& fallback) {
    std::vector<int64_t> lengths = keys.integers(key, 0).value_or(fallback);
    keys.note(key, Value::of_integers(lengths));
    const int64_t total = std::reduce(lengths.begin(), lengths.end());
    if (total == 0) keys.fail(key, "{} adds up to 0, so there is nothing to check", key);
    if (total > Keys::kLargest) keys.fail(key, "{} adds up to {}, but the limit is {}", key, total, Keys::kLargest);
    return lengths;
}

Requests read_requests(const Description& description) {
    Keys& keys = description.keys;
    const bool from_files = description.files.has("q");
    if (from_files && !keys.has("kv_lens")) {
        keys.fail("", "kv_lens is missing: give each request's number of keys, since the tensors do not tell it");
    }
    std::vector<int64_t> kv_lens = read_lengths(keys, "kv_lens", {77, 32, 5});
    std::vector<int64_t> q_lens = read_lengths(keys, "q_lens", std::vector<int64_t>(kv_lens.size(), 1));
    if (q_lens.size() != kv_lens.size()) {
        keys.fail("q_lens", "q_lens has {}, but kv_lens has {}", plural(q_lens.size(), "request"), kv_lens.size());
    }
    return {std::move(q_lens), std::move(kv_lens)};
}

}  // namespace

Requests::Requests(const Description& description) : Requests(read_requests(description)) {}

Requests::Requests(std::vector<int64_t> q_lens, std::vector<int64_t> kv_lens)
    : q_lens_(std::move(q_lens)),
      kv_lens_(std::move(kv_lens)),
      query_offsets_(offsets_of(count(), [this](int64_t i) { return q_lens_[i]; })),
      key_offsets_(offsets_of(count(), [this](int64_t i) { return kv_lens_[i]; })) {}

const std::vector<KeyHelp>& Requests::keys() {
    static const std::vector<KeyHelp> kKeys = {
        {"kv_lens", "the keys of each request, those of its new tokens included"},
        {"q_lens", "its queries (default: 1 each)"},
    };
    return kKeys;
}

int64_t Requests::request_of(int64_t query) const {
    return std::ranges::upper_bound(query_offsets_, query) - query_offsets_.begin() - 1;
}

std::vector<int64_t> Requests::schedule(int64_t heads_per_kv) const {
    return concatenated(
        {query_offsets_, key_offsets_,
         offsets_of(count(), [this](int64_t i) { return partials_of_request(q_lens_[i], kv_lens_[i]); }),
         offsets_of(count(), [&](int64_t i) { return kernels::paged_tiles(q_lens_[i], kv_lens_[i], heads_per_kv); })});
}

const std::byte* Requests::attach(const std::byte* copy, kernels::AttentionArgs& args) const {
    const std::vector<int64_t> offsets = schedule(args.heads_per_kv);
    args.cu_seqlens = reinterpret_cast<const int32_t*>(copy);
    args.cu_seqlens_k = args.cu_seqlens + count() + 1;
    args.pages.first_partials = args.cu_seqlens_k + count() + 1;
    args.pages.first_tiles = args.pages.first_partials + count() + 1;
    args.pages.tiles = static_cast<int>(offsets.back());
    args.sequences = static_cast<int>(count());
    args.q_len = static_cast<int>(queries());
    args.kv_len = static_cast<int>(all_keys());
    args.splits = 1;
    for (int64_t i = 0; i < count(); ++i) {
        args.splits = std::max(args.splits, kernels::paged_splits(q_lens_[i], kv_lens_[i]));
    }
    return copy + offsets.size() * sizeof(int32_t);
}

int64_t Requests::partials() const {
    return std::transform_reduce(q_lens_.begin(), q_lens_.end(), kv_lens_.begin(), int64_t{0}, std::plus(),
                                 partials_of_request);
}

}  // namespace rankcheck
