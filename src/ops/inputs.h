// An operator's inputs. Any rank can have any slice of any rank's, from the seed or from the user's files.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/rank_pattern.h"
#include "core/tensor.h"
#include "ops/input_files.h"

namespace rankcheck {

// Which slice to generate. Ranks are the job's, so that no two groups have the same data.
struct Draw {
    uint64_t seed;
    int rank;
    int first_rank;  // of the group
    int64_t offset;
};

using Generator = std::function<void(const Draw& draw, std::span<double> values)>;

class Inputs;

// Inputs that are computed from a rank's others, by name.
using DerivedInputs = std::map<std::string, std::vector<double>>;

struct InputSpec {
    enum class Reading {
        Rounded,  // to `dtype`
        Exact,    // a code or a scale: it must be a value of `dtype` already
        Mask,     // rounded, and may be -inf
        Sparse,   // rounded, and may hold anything: the operator checks the part that it uses
    };

    std::string name;
    Shape shape;
    DType dtype = DType::Fp32;
    Generator generate;
    Reading reading = Reading::Rounded;

    // In place of `generate`. It is called once for all the inputs that it gives.
    std::function<DerivedInputs(const Inputs&, int rank)> derive;

    // Set where the values do not simply follow each other on the device.
    std::function<Bytes(std::span<const float>)> lay_out;
    int64_t laid_out_bytes = 0;

    // On the device the first axis has so many more entries in front. No host copy holds them, and nothing may read
    // them.
    int64_t unheld_rows = 0;

    // A run then uploads it a slab at a time, and keeps no copy on the host.
    bool goes_in_slabs() const { return !lay_out && !derive && elements(shape) > int64_t{1} << 22; }

    int64_t unheld_bytes() const { return unheld_rows == 0 ? 0 : unheld_rows * (device_bytes() / shape[0]); }
    int64_t device_bytes() const { return lay_out ? laid_out_bytes : elements(shape) * size_of(dtype); }
};

struct BadValue {
    int64_t index;
    double value;
    std::string objection;
};

// Of those in a range of a file which the input cannot hold.
std::optional<BadValue> first_bad_value(const InputSpec& input, const StoredTensor& file, Range range);

// The inputs of one group of ranks. Ranks here count from the group's first.
class Inputs {
  public:
    using SpecsOf = std::function<std::vector<InputSpec>(int rank)>;

    Inputs(const SpecsOf& specs_of, int ranks, const InputFiles& files, uint64_t seed, int first_rank);

    // One entry of a leading batch axis, which the specs of `specs_of` lack.
    Inputs of_entry(int64_t entry, const SpecsOf& specs_of) const;
    // An entry is generated as if by other ranks, beyond those of any job. So even data that ignores the seed differs.
    static int rank_shift(int64_t entry) { return static_cast<int>(entry) * (kMostRanks + 1); }
    static constexpr int64_t kMostEntries = 512;

    const std::vector<InputSpec>& specs(int rank) const { return specs_[rank]; }
    bool is_from_file(std::string_view name) const { return files_.has(name); }
    uint64_t seed() const { return seed_; }
    const InputSpec& spec(std::string_view name, int rank) const;

    // Values as the operator gets them. Safe to call from several threads.
    void read(std::string_view name, int rank, int64_t offset, std::span<float> values) const;
    // The same, for many small reads.
    using Reader = std::function<void(int64_t offset, std::span<float> values)>;
    Reader reader(std::string_view name, int rank) const;

    // The same for one large read, on all cores.
    void read_many(std::string_view name, int rank, int64_t offset, std::span<float> values) const;
    std::vector<float> whole(std::string_view name, int rank) const;

    uint64_t digest_of_files(int rank) const;

    // Refuses a file of the wrong shape, or with a value that the input cannot hold. Returns a warning for each
    // input whose values are changed by rounding.
    Names check_files(int rank) const;
    void require_shape(const std::string& name, int rank) const;
    [[noreturn]] void refuse(const std::string& name, const std::string& why) const;

  private:
    const StoredTensor* file_of(const InputSpec& input, int rank) const;
    // Empty unless the input is derived, and no file takes its place.
    std::span<const double> derived(const InputSpec& input, int rank) const;
    void read_from(const InputSpec& input, const StoredTensor* file, int rank, int64_t offset,
                   std::span<float> values) const;

    std::vector<std::vector<InputSpec>> specs_;
    const InputFiles& files_;
    uint64_t seed_;
    int first_rank_;
    int64_t entry_ = 0;

    // Those of the last rank that was asked for.
    struct Derived {
        std::mutex mutex;
        int rank = -1;
        DerivedInputs values;
    };
    std::shared_ptr<Derived> derived_ = std::make_shared<Derived>();
};

}  // namespace rankcheck
