#include "ops/paged_cache.h"

#include <algorithm>
#include <cmath>

#include "core/parallel.h"
#include "ops/page_shuffle.h"

namespace rankcheck {
namespace {

constexpr int64_t kMostPages = int64_t{1} << 24;  // inputs pass through fp32, which holds no larger count
constexpr int64_t kSparePages = 2;

double read_scale(Keys& keys, const char* key, bool quantized) {
    if (!quantized && keys.has(key)) {
        keys.fail(key, "{} is given, but the cache is not quantized; set kv_format, or leave it out", key);
    }
    if (!quantized) return 1;
    const double scale = keys.real(key, 1);
    if (!(scale >= 1e-12 && scale <= 1e12)) keys.fail(key, "{} must be from 1e-12 to 1e12, not {}", key, scale);
    return round_to(DType::Fp32, scale);
}

// Codes saturate, as they do when a server writes them.
Generator codes_of(Generator values, DType format, double scale) {
    return [values = std::move(values), most = info(format).max, scale](const Draw& draw, std::span<double> codes) {
        values(draw, codes);
        for (double& code : codes) code = std::clamp(code / scale, -most, most);
    };
}

}  // namespace

PagedCache::PagedCache(const Description& description, const Requests& requests)
    : requests_(requests), files_(description.files), generated_(!files_.has(kKeyCache)), format_(description.dtype) {
    Keys& keys = description.keys;
    v_in_k_ = keys.has("v_in_k") && keys.flag("v_in_k", false);
    if (files_.has(kValueCache) && (v_in_k_ || generated_)) {
        files_.keys().fail(kValueCache, "the inputs have v_cache, but {}",
                           v_in_k_ ? "v_in_k takes the values from k_cache" : "not q, k_cache and block_table");
    }
    if (!generated_ && !v_in_k_ && !files_.has(kValueCache)) {
        files_.keys().fail(kKeyCache, "the inputs have k_cache but not v_cache; give it, or set v_in_k = true");
    }
    read_format(description);
    read_geometry(description);
    make_inputs(description);
}

const std::vector<KeyHelp>& PagedCache::keys() {
    static const std::vector<KeyHelp> kKeys = {
        {"v_head_dim", "of the values and the output (default: head_dim)"},
        {"v_in_k", "there is no v_cache: a value is the first v_head_dim channels of its key"},
        {"kv_layout", "NHD: [pages, page_size, kv_heads, head_dim]; or HND, with heads before slots"},
        {"kv_format", "the caches hold codes of fp8_e4m3 or fp8_e5m2"},
        {"k_scale", "multiplies the codes of the keys (default: 1)"},
        {"v_scale", "and those of the values"},
        {"page_size", "slots in a page"},
        {"pages", "in each cache (default: two more than the requests need)"},
        {"shared_pages", "generated requests all begin with so many of the same pages"},
        {"first_page", "on the device, so many unused pages come first, and take no host memory"},
    };
    return kKeys;
}

void PagedCache::read_format(const Description& description) {
    Keys& keys = description.keys;
    if (keys.has("kv_format")) format_ = keys.dtype("kv_format", {DType::Fp8E4M3, DType::Fp8E5M2});
    const bool quantized = kernels::is_fp8(format_);
    for (const char* cache : {kKeyCache, kValueCache}) {
        if (!files_.has(cache)) continue;
        const bool typed = quantized || keys.has("dtype");
        description.files.assume_type(cache, quantized ? format_ : DType::Bf16,
                                      typed ? std::optional(format_) : std::nullopt);
        // Read as plain values, codes would give a wrong golden without a word.
        const DType stored = files_.get(cache, 0).dtype();
        if (is_integer(stored) || (size_of(stored) == 1 && stored != format_)) {
            files_.keys().fail(cache, "input {} holds {}, but the cache is of {}; {}", cache, name_of(stored),
                               name_of(format_),
                               kernels::is_fp8(stored) ? fmt::format("set kv_format = \"{}\"", name_of(stored))
                                                       : "give fp8_e4m3 or fp8_e5m2 as that type, and set kv_format");
        }
    }
    // A raw table must declare its type: one of int64 reads as a valid one of int32 that is twice as wide.
    if (!generated_) description.files.assume_type(kBlockTable, DType::Int32, std::nullopt);
    k_scale_ = read_scale(keys, "k_scale", quantized);
    v_scale_ = read_scale(keys, "v_scale", quantized);
    if (!v_in_k_ || !quantized) return;
    if (keys.has("v_scale") && v_scale_ != k_scale_) {
        warnings_.emplace_back("v_scale is not used: with v_in_k the values are part of the keys, and have k_scale");
    }
    v_scale_ = k_scale_;
    keys.note("v_scale", *keys.resolved().find("k_scale"));
}

void PagedCache::read_geometry(const Description& description) {
    Keys& keys = description.keys;
    const bool heads_first = keys.choice("kv_layout", {"NHD", "HND"}) == 1;
    const Names axes = {"pages", heads_first ? "kv_heads" : "page_size", heads_first ? "page_size" : "kv_heads",
                        "head_dim"};
    const auto q = description.file_shape("q", {"tokens", "heads", "head_dim"});
    const auto k = description.file_shape(kKeyCache, axes);
    const auto divides_heads = [&](size_t axis) { return !q[1] || !k[axis] || *q[1] % *k[axis] == 0; };
    if (!divides_heads(heads_first ? 1 : 2) && divides_heads(heads_first ? 2 : 1)) {
        keys.fail("kv_layout", "as {}, k_cache has {} KV heads, which do not divide the {} of q; is kv_layout \"{}\"?",
                  heads_first ? "HND" : "NHD", *k[heads_first ? 1 : 2], *q[1], heads_first ? "NHD" : "HND");
    }
    heads_ = Heads::read(description, Heads::FromFiles{q[1], k[heads_first ? 1 : 2], q[2]}, 4);
    heads_.read_v_dim(description, description.file_shape(kValueCache, axes)[3]);
    if (v_in_k_ && heads_.v_dim > heads_.dim) {
        keys.fail("v_head_dim", "with v_in_k, v_head_dim can be at most head_dim ({}), not {}", heads_.dim,
                  heads_.v_dim);
    }
    if (keys.has("shared_pages")) shared_pages_ = keys.integer("shared_pages", 0, 0);
    if (keys.has("shared_pages") && !generated_) {
        keys.fail("shared_pages", "shared_pages shapes a generated table, but block_table comes from a file");
    }
    const int64_t size = description.extent("page_size", 16, k[heads_first ? 2 : 1]);
    const int64_t needed = PageShuffle::pages_needed(size, requests_.kv_lens(), shared_pages_);
    geometry_ = {description.extent("pages", needed + kSparePages, k[0]), size, heads_.kv_heads, heads_first};
    if (generated_ && geometry_.pages < needed) {
        keys.fail("pages", "pages is {}, but the requests need {}", geometry_.pages, needed);
    }
    if (geometry_.pages > kMostPages) {
        keys.fail("pages", "a cache may have {} pages at most, not {}", kMostPages, geometry_.pages);
    }
    if (keys.has("first_page")) first_page_ = keys.integer("first_page", 0, 0, Keys::kLargest - kMostPages);
    elements({first_page_ + geometry_.pages, size, heads_.kv_heads, std::max(heads_.dim, heads_.v_dim)});

    const auto table = description.file_shape(kBlockTable, {"requests", "pages of a request"});
    if (table[0].value_or(requests_.count()) != requests_.count()) {
        keys.fail("kv_lens", "kv_lens has {}, but block_table has {}", plural(requests_.count(), "request"),
                  plural(*table[0], "row"));
    }
    const int64_t most = ceil_div(std::ranges::max(requests_.kv_lens()), size);
    table_pitch_ = generated_ ? most + 1 : table[1].value_or(files_.get(kBlockTable, 0).shape()[0] / requests_.count());
    for (int64_t request = 0; request < requests_.count(); ++request) {
        if (pages_of(request) <= table_pitch_) continue;
        keys.fail("kv_lens", "request {} has {} keys, but its row of block_table has {} of {}, which hold only {}",
                  request, requests_.kv_lens()[request], plural(table_pitch_, "page"), plural(size, "slot"),
                  table_pitch_ * size);
    }
}

void PagedCache::make_inputs(const Description& description) {
    const auto shuffle =
        generated_ ? std::make_shared<PageShuffle>(geometry_, requests_.kv_lens(), shared_pages_) : nullptr;
    const auto add_cache = [&](const char* name, Role role, int64_t dim, double scale) {
        InputSpec spec = description.input(name, geometry_.shape(dim), role, dim, geometry_.kv_heads * dim);
        if (kernels::is_fp8(format_)) spec.generate = codes_of(spec.generate, format_, scale);
        spec.generate = [shuffle, dim, of_tokens = spec.generate](const Draw& draw, std::span<double> values) {
            shuffle->fill_cache(of_tokens, dim, draw, values);
        };
        spec.dtype = format_;
        spec.reading = InputSpec::Reading::Sparse;
        spec.unheld_rows = first_page_;
        inputs_.push_back(std::move(spec));
    };
    add_cache(kKeyCache, Role::Key, heads_.dim, k_scale_);
    if (!v_in_k_) add_cache(kValueCache, Role::Value, heads_.v_dim, v_scale_);

    InputSpec table{kBlockTable,
                    {requests_.count(), table_pitch_},
                    DType::Int32,
                    [shuffle, pitch = table_pitch_](const Draw& draw, std::span<double> values) {
                        shuffle->fill_table(pitch, draw.offset, values);
                    },
                    InputSpec::Reading::Sparse};
    table.laid_out_bytes = table.device_bytes();
    table.lay_out = [first = static_cast<double>(first_page_)](std::span<const float> entries) {
        Bytes bytes(entries.size() * sizeof(int32_t));
        for (int64_t i = 0; i < std::ssize(entries); ++i) {
            store(DType::Int32, bytes.data(), i, entries[i] >= 0 ? entries[i] + first : -1);
        }
        return bytes;
    };
    inputs_.push_back(std::move(table));
}

void PagedCache::check(const Inputs& inputs, int rank) const {
    if (generated_) return;
    check_table(rank);
    for (const InputSpec& cache : std::span(inputs_).first(inputs_.size() - 1)) check_slots(inputs, rank, cache);
}

void PagedCache::check_table(int rank) const {
    const StoredTensor& file = files_.get(kBlockTable, rank);
    for (int64_t request = 0; request < requests_.count(); ++request) {
        std::vector<double> row(pages_of(request));
        file.read(request * table_pitch_, row);
        for (size_t i = 0; i < row.size(); ++i) {
            if (row[i] >= 0 && row[i] < static_cast<double>(geometry_.pages) && row[i] == std::floor(row[i])) continue;
            files_.keys().fail(
                kBlockTable,
                "input block_table: {} gives request {} the page {} at [{}, {}], but the cache has pages "
                "0 to {}, and the request's {} keys need {}",
                printable(file.name()), request, row[i], request, i, geometry_.pages - 1, requests_.kv_lens()[request],
                plural(row.size(), "page"));
        }
    }
}

void PagedCache::check_slots(const Inputs& inputs, int rank, const InputSpec& cache) const {
    const StoredTensor& file = files_.get(cache.name, rank);
    const int64_t dim = cache.shape.back();
    const kernels::HeadStrides strides = geometry_.strides(dim);
    const int64_t runs = geometry_.heads_first ? geometry_.kv_heads : 1;  // in which a page's used slots lie
    InputSpec strict = cache;
    strict.reading = kernels::is_fp8(format_) ? InputSpec::Reading::Exact : InputSpec::Reading::Rounded;
    for (int64_t request = 0; request < requests_.count(); ++request) {
        const std::vector<int64_t> pages = reading(inputs, rank, request).pages;
        std::vector<std::optional<BadValue>> found(pages.size() * runs);
        parallel_for(std::ssize(found), [&](int64_t i) {
            const int64_t used = std::min(geometry_.size, requests_.kv_lens()[request] - i / runs * geometry_.size);
            const int64_t first = strides.at(pages[i / runs], 0, i % runs);
            found[i] = first_bad_value(strict, file, {first, first + used * strides.token});
        });
        const auto bad = std::ranges::find_if(found, std::mem_fn(&std::optional<BadValue>::has_value));
        if (bad == found.end()) continue;
        const int64_t slot = (*bad)->index / strides.token % geometry_.size;
        files_.keys().fail(cache.name, "input {}: {} holds {} at {}, in key {} of request {} (page {}, slot {}), {}",
                           cache.name, printable(file.name()), (*bad)->value,
                           to_string(coordinates(cache.shape, (*bad)->index)),
                           (bad - found.begin()) / runs * geometry_.size + slot, request, (*bad)->index / strides.batch,
                           slot, (*bad)->objection);
    }
}

CacheReading PagedCache::reading(const Inputs& inputs, int rank, int64_t request) const {
    std::vector<float> row(pages_of(request));
    inputs.read(kBlockTable, rank, request * table_pitch_, row);
    return {geometry_, {row.begin(), row.end()}, k_scale_, v_scale_};
}

void PagedCache::attach(const Inputs& inputs, int rank, const CacheReading& reading,
                        golden::AttentionProblem& problem) const {
    const auto pages = std::make_shared<std::vector<int64_t>>(reading.pages);
    const auto reader = [&](const char* name, int64_t dim, double gain) {
        return [read = inputs.reader(name, rank), strides = reading.geometry.strides(dim), size = reading.geometry.size,
                pages, gain = static_cast<float>(gain),
                type = reading.rounded_to](int64_t /*batch*/, int64_t key, int64_t head, std::span<float> row) {
            if (pages->empty()) return std::fill(row.begin(), row.end(), 0);
            read(strides.at((*pages)[key / size], key % size, head), row);
            if (gain == 1) return;
            for (float& value : row) value *= gain;
            if (type == DType::Fp32) return;
            for (float& value : row) value = static_cast<float>(round_to(type, value));
        };
    };
    problem.k = reader(kKeyCache, heads_.dim, reading.k_gain);
    problem.v = reader(value_cache(), value_pitch(), reading.v_gain);
}

void PagedCache::attach(Execution& execution, kernels::AttentionArgs& args) const {
    args.k = execution.buffer(kKeyCache);
    args.v = execution.buffer(value_cache());
    args.k_strides = geometry_.strides(heads_.dim);
    args.v_strides = geometry_.strides(value_pitch());
    args.pages.table = reinterpret_cast<const int32_t*>(execution.buffer(kBlockTable));
    args.pages.pitch = static_cast<int>(table_pitch_);
    args.pages.size = static_cast<int>(geometry_.size);
    args.pages.format = format_;
    args.pages.k_scale = static_cast<float>(k_scale_);
    args.pages.v_scale = static_cast<float>(v_scale_);
}

}  // namespace rankcheck
