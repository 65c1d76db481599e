#include "ops/inputs.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/convert.h"
#include "core/digest.h"
#include "core/huge_pages.h"
#include "core/parallel.h"

namespace rankcheck {
namespace {

constexpr int64_t kBlock = 1 << 14;  // elements handled at a time
constexpr int64_t kPiece = 1 << 11;  // of them in fp64, which stay in the first-level cache

// An integer mask keeps only what fp32 holds exactly. Any value but 0 shows its key.
double as_given_to_operator(const InputSpec& spec, double value) {
    if (spec.dtype == DType::Bool) return value != 0 ? 1 : 0;
    if (spec.dtype == DType::Int32) return std::clamp(value, -0x1p24, 0x1p24);
    return round_to(spec.dtype, value);
}

void give_to_operator(const InputSpec& spec, std::span<const double> raw, std::span<float> values) {
    if (spec.dtype != DType::Bool && spec.dtype != DType::Int32) return round_array(spec.dtype, raw, values);
    for (size_t i = 0; i < raw.size(); ++i) values[i] = static_cast<float>(as_given_to_operator(spec, raw[i]));
}

// Whether every value of the block is finite, and reaches the operator as it is.
bool is_plain(const InputSpec& spec, const StoredTensor& file, Range block) {
    alignas(64) std::array<double, kPiece> raw;
    alignas(64) std::array<float, kPiece> given;
    double gaps = 0;  // that between two infinities is NaN
    for (int64_t at = block.begin; at < block.end; at += kPiece) {
        const int64_t count = std::min(kPiece, block.end - at);
        file.read(at, std::span(raw).first(count));
        give_to_operator(spec, std::span(raw).first(count), given);
#pragma omp simd reduction(+ : gaps)
        for (int64_t i = 0; i < count; ++i) gaps += std::abs(raw[i] - given[i]);
    }
    return gaps == 0;
}

// Empty if the value will do.
std::string objection_to(const InputSpec& spec, double value) {
    if (spec.reading == InputSpec::Reading::Sparse) return "";
    const double given = as_given_to_operator(spec, value);
    if (spec.reading == InputSpec::Reading::Mask) {
        return std::isfinite(given) || given == -HUGE_VAL
                   ? ""
                   : fmt::format("but a mask holds finite {} values or -inf", name_of(spec.dtype));
    }
    if (!std::isfinite(value)) return "but inputs must be finite";
    // A scale computed in fp64 is not an fp32 value, and a kernel could only round it.
    if (spec.reading == InputSpec::Reading::Exact && spec.dtype != DType::Fp32 && given != value) {
        return fmt::format("which is not a value of {}", name_of(spec.dtype));
    }
    return std::isfinite(given) ? "" : fmt::format("which is too large for {}", name_of(spec.dtype));
}

// `raw` is the file's values from `first` on, and `given` what the operator gets of them.
std::optional<BadValue> first_bad_among(const InputSpec& input, int64_t first, std::span<const double> raw,
                                        std::span<const float> given) {
    const bool may_round = input.reading != InputSpec::Reading::Exact;
    for (int64_t i = 0; i < std::ssize(raw); ++i) {
        if (std::isfinite(raw[i]) && std::isfinite(given[i]) && (may_round || given[i] == raw[i])) continue;
        std::string why = objection_to(input, raw[i]);
        if (!why.empty()) return {{first + i, raw[i], std::move(why)}};
    }
    return std::nullopt;
}

}  // namespace

std::optional<BadValue> first_bad_value(const InputSpec& input, const StoredTensor& file, Range range) {
    if (is_plain(input, file, range)) return std::nullopt;
    std::vector<double> raw(range.size());
    std::vector<float> given(range.size());
    file.read(range.begin, raw);
    give_to_operator(input, raw, given);
    return first_bad_among(input, range.begin, raw, given);
}

Inputs::Inputs(const SpecsOf& specs_of, int ranks, const InputFiles& files, uint64_t seed, int first_rank)
    : files_(files), seed_(seed), first_rank_(first_rank) {
    for (int rank = 0; rank < ranks; ++rank) specs_.push_back(specs_of(rank));
}

Inputs Inputs::of_entry(int64_t entry, const SpecsOf& specs_of) const {
    Inputs own(specs_of, static_cast<int>(specs_.size()), files_, seed_, first_rank_ + rank_shift(entry));
    own.entry_ = entry;
    return own;
}

const InputSpec& Inputs::spec(std::string_view name, int rank) const {
    for (const InputSpec& each : specs_[rank]) {
        if (each.name == name) return each;
    }
    could_not_run("the operator has no input '{}'", name);
}

const StoredTensor* Inputs::file_of(const InputSpec& input, int rank) const {
    return files_.has(input.name) ? &files_.get(input.name, rank) : nullptr;
}

void Inputs::read(std::string_view name, int rank, int64_t offset, std::span<float> values) const {
    const InputSpec& input = spec(name, rank);
    read_from(input, file_of(input, rank), rank, offset, values);
}

Inputs::Reader Inputs::reader(std::string_view name, int rank) const {
    const InputSpec& input = spec(name, rank);
    return std::bind_front(&Inputs::read_from, this, std::cref(input), file_of(input, rank), rank);
}

std::span<const double> Inputs::derived(const InputSpec& input, int rank) const {
    if (!input.derive || files_.has(input.name)) return {};
    const std::lock_guard lock(derived_->mutex);
    if (derived_->rank != rank) std::tie(derived_->values, derived_->rank) = std::pair(input.derive(*this, rank), rank);
    return derived_->values.at(input.name);
}

void Inputs::read_from(const InputSpec& input, const StoredTensor* file, int rank, int64_t offset,
                       std::span<float> values) const {
    if (const std::span<const double> all = derived(input, rank); !all.empty()) {
        return give_to_operator(input, all.subspan(offset, values.size()), values);
    }
    if (file != nullptr && entry_ > 0) offset += entry_ * elements(input.shape);
    alignas(64) std::array<double, kPiece> buffer;
    for (int64_t done = 0; done < std::ssize(values); done += kPiece) {
        const std::span<double> raw = std::span(buffer).first(std::min(kPiece, std::ssize(values) - done));
        if (file != nullptr) {
            file->read(offset + done, raw);
        } else {
            input.generate({seed_, first_rank_ + rank, first_rank_, offset + done}, raw);
        }
        give_to_operator(input, raw, values.subspan(done, raw.size()));
    }
}

void Inputs::read_many(std::string_view name, int rank, int64_t offset, std::span<float> values) const {
    derived(spec(name, rank), rank);  // on all cores too
    parallel_for(ceil_div(std::ssize(values), kBlock), [&](int64_t block) {
        read(name, rank, offset + block * kBlock,
             values.subspan(block * kBlock, std::min(kBlock, std::ssize(values) - block * kBlock)));
    });
}

std::vector<float> Inputs::whole(std::string_view name, int rank) const {
    std::vector<float> values;
    resize_in_huge_pages(values, elements(spec(name, rank).shape));
    read_many(name, rank, 0, values);
    return values;
}

uint64_t Inputs::digest_of_files(int rank) const {
    RunningDigest result;
    std::vector<float> block;
    for (const InputSpec& input : specs_[rank]) {
        const int64_t count = files_.has(input.name) ? elements(input.shape) : 0;
        for (int64_t offset = 0; offset < count; offset += kBlock) {
            block.resize(std::min(kBlock, count - offset));
            read(input.name, rank, offset, block);
            result.add(std::as_bytes(std::span(block)));
        }
    }
    return result.value();
}

void Inputs::refuse(const std::string& name, const std::string& why) const {
    files_.keys().fail(name, "input {}: {}", name, why);
}

void Inputs::require_shape(const std::string& name, int rank) const {
    const std::string why = files_.get(name, rank).misfit(spec(name, rank).shape, "this case needs");
    if (!why.empty()) refuse(name, why);
}

Names Inputs::check_files(int rank) const {
    Names notes;
    for (const InputSpec& input : specs_[rank]) {
        if (!files_.has(input.name)) continue;
        const StoredTensor& file = files_.get(input.name, rank);
        require_shape(input.name, rank);
        const int64_t count = elements(input.shape);
        std::vector<double> block;
        std::vector<float> given;
        std::vector<char> plain(ceil_div(count, kBlock));
        parallel_for(std::ssize(plain), [&](int64_t i) {
            plain[i] = is_plain(input, file, {i * kBlock, std::min(count, (i + 1) * kBlock)}) ? 1 : 0;
        });
        int64_t changed = 0;
        for (int64_t offset = 0; offset < count; offset += kBlock) {
            if (plain[offset / kBlock] != 0) continue;
            block.resize(std::min(kBlock, count - offset));
            file.read(offset, block);
            given.resize(block.size());
            give_to_operator(input, block, given);
            for (size_t i = 0; i < block.size(); ++i) {
                changed += std::isfinite(block[i]) && given[i] != block[i] ? 1 : 0;
            }
            if (const auto bad = first_bad_among(input, offset, block, given)) {
                files_.keys().fail(input.name, "input {}: {} holds {} at {}, {}", input.name, printable(file.name()),
                                   bad->value, to_string(coordinates(input.shape, bad->index)), bad->objection);
            }
        }
        // A code is never rounded where it is in use.
        if (changed == 0 || is_integer(input.dtype) || size_of(input.dtype) == 1) continue;
        notes.push_back(
            fmt::format("rounding to {} changed {} of the {} of input {}, and the golden is for the rounded ones{}",
                        name_of(input.dtype), changed, plural(count, "value"), input.name,
                        input.reading == InputSpec::Reading::Mask && input.dtype != DType::Fp32
                            ? "; if the kernel keeps its mask in fp32, set mask_dtype = \"fp32\""
                            : ""));
    }
    return notes;
}

}  // namespace rankcheck
