// The inputs k_cache, v_cache and block_table of paged attention: their keys, their checks, and how to read them.
#pragma once

#include "ops/heads.h"
#include "ops/requests.h"

namespace rankcheck {

constexpr const char* kKeyCache = "k_cache";
constexpr const char* kValueCache = "v_cache";
constexpr const char* kBlockTable = "block_table";

// The shape of a cache, less its head size.
struct PageGeometry {
    int64_t pages = 0;
    int64_t size = 0;  // slots in a page
    int64_t kv_heads = 0;
    bool heads_first = false;

    Shape shape(int64_t dim) const {
        return {pages, heads_first ? kv_heads : size, heads_first ? size : kv_heads, dim};
    }

    // From page to page, slot to slot, and head to head.
    kernels::HeadStrides strides(int64_t dim) const {
        return {size * kv_heads * dim, heads_first ? dim : kv_heads * dim, heads_first ? size * dim : dim};
    }
};

// One way to take keys and values from a cache. The right one is PagedCache::reading().
struct CacheReading {
    PageGeometry geometry;
    std::vector<int64_t> pages;  // in the order of the keys
    double k_gain = 1;
    double v_gain = 1;
    DType rounded_to = DType::Fp32;  // after the gain
};

class PagedCache {
  public:
    // Also reads the keys of the heads, which the files' shapes decide.
    PagedCache(const Description& description, const Requests& requests);

    static const std::vector<KeyHelp>& keys();

    const Heads& heads() const { return heads_; }
    const PageGeometry& geometry() const { return geometry_; }
    DType format() const { return format_; }
    double k_scale() const { return k_scale_; }
    double v_scale() const { return v_scale_; }
    bool generated() const { return generated_; }
    const Names& warnings() const { return warnings_; }
    const std::vector<InputSpec>& inputs() const { return inputs_; }

    // Refuses a page that does not exist, and a value in a slot that is in use which the cache cannot hold.
    void check(const Inputs& inputs, int rank) const;

    // Of a request's values, with their scales.
    CacheReading reading(const Inputs& inputs, int rank, int64_t request) const;
    void attach(const Inputs& inputs, int rank, const CacheReading& reading, golden::AttentionProblem& problem) const;

    void attach(Execution& execution, kernels::AttentionArgs& args) const;

  private:
    void read_format(const Description& description);
    void read_geometry(const Description& description);
    void make_inputs(const Description& description);
    int64_t pages_of(int64_t request) const { return ceil_div(requests_.kv_lens()[request], geometry_.size); }
    const char* value_cache() const { return v_in_k_ ? kKeyCache : kValueCache; }
    int64_t value_pitch() const { return v_in_k_ ? heads_.dim : heads_.v_dim; }
    void check_table(int rank) const;
    void check_slots(const Inputs& inputs, int rank, const InputSpec& cache) const;

    const Requests& requests_;
    const InputFiles& files_;
    bool generated_;
    bool v_in_k_ = false;
    DType format_;
    double k_scale_ = 1;
    double v_scale_ = 1;
    Heads heads_{};
    PageGeometry geometry_;
    int64_t table_pitch_ = 0;
    int64_t shared_pages_ = 0;
    int64_t first_page_ = 0;
    std::vector<InputSpec> inputs_;
    Names warnings_;
};

}  // namespace rankcheck
