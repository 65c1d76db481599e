// Quantize and sum. Each operation is rounded as written, so every vector target gives the same bits.
#include "kernels/quantize.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <array>
#include <bit>
#include <span>
#include <type_traits>

#include "core/parallel.h"
#include "core/tensor.h"
#include "kernels/cpu/convert.h"
#include "kernels/cpu/scratch.h"
#include "kernels/known_types.h"
#include "kernels/launch.h"
#include "kernels/scaling.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/quantize.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which reads this file again for each target.
#include "kernels/cpu/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rankcheck::kernels::cpu::HWY_NAMESPACE {
namespace {

// A batch is whole groups, whose fp32 values fit in the first cache unless one group alone does not.
constexpr int64_t kBatchElements = 8192;

template <int kBits>
struct Integer {
    static HWY_INLINE Floats decode(Ints code) {
        return hn::ConvertTo(kFloats, hn::ShiftRight<32 - kBits>(hn::ShiftLeft<32 - kBits>(code)));
    }

    // The addition rounds, and leaves the two's complement in the lowest bits. NaN gives 0.
    static HWY_INLINE Ints encode_within(Floats value, float limit) {
        const Floats clamped = hn::Min(hn::Max(value, floats(-limit)), floats(limit));
        const Floats shifted = hn::IfThenElseZero(hn::Eq(value, value), hn::Add(clamped, floats(0x1.8p23F)));
        return hn::And(hn::BitCast(kInts, shifted), ints((1 << kBits) - 1));
    }
};

// Nothing here quantizes to HiFloat8, so it only has a decoder.
struct HiFloat8 {
    static std::array<float, 256> values() {
        std::array<float, 256> table{};
        for (int code = 1; code < 8; ++code) table[code] = std::ldexp(1.0F, code - 23);
        for (int code = 8; code < 16; ++code) table[code] = static_cast<float>(code) / 8;
        // Each prefix: its first code, the least magnitude of its exponents, and the mantissas that each has.
        for (const auto [first, least, steps] : {std::array{0x10, 1, 8}, {0x20, 2, 8}, {0x40, 4, 4}, {0x60, 8, 2}}) {
            for (int i = 0; i < least * steps; ++i) {
                const float mantissa = 1 + static_cast<float>(i % steps) / static_cast<float>(steps);
                const int exponent = least + i / steps;
                table[first + i] = std::ldexp(mantissa, exponent);
                table[first + least * steps + i] = std::ldexp(mantissa, -exponent);
            }
        }
        table[0x6F] = HUGE_VALF;
        for (int code = 1; code < 128; ++code) table[128 + code] = -table[code];
        table[128] = NAN;
        return table;
    }

    static HWY_INLINE Floats decode(Ints code) {
        static const std::array<float, 256> kValues = values();
        return hn::GatherIndex(kFloats, kValues.data(), code);
    }
};

// The code of -0 is NaN.
template <int kMantissa, int kBias>
struct Fnuz {
    using Plain = Minifloat<8, kMantissa, kBias, 0x7F, false>;

    static HWY_INLINE Floats decode(Ints code) {
        return hn::IfThenElse(hn::RebindMask(kFloats, hn::Eq(code, ints(0x80))), floats(NAN), Plain::decode(code));
    }

    static HWY_INLINE Ints encode_within(Floats value, float limit) {
        const Ints code = Plain::encode_within(value, limit);
        return hn::IfThenElse(hn::RebindMask(kInts, hn::IsNaN(value)), ints(0x80),
                              hn::IfThenZeroElse(hn::Eq(code, ints(0x80)), code));
    }
};

// Calls body(Format{}) for a format that can be quantized to.
template <class Body>
HWY_INLINE void with_format(DType format, const Body& body) {
    switch (format) {
        case DType::Int8: return body(Integer<8>{});
        case DType::Int4: return body(Integer<4>{});
        case DType::Fp8E4M3: return body(E4M3{});
        case DType::Fp8E5M2: return body(E5M2{});
        case DType::Fp8E4M3Fnuz: return body(Fnuz<3, 8>{});
        case DType::Fp8E5M2Fnuz: return body(Fnuz<2, 16>{});
        case DType::Fp6E2M3: return body(E2M3{});
        case DType::Fp6E3M2: return body(E3M2{});
        case DType::Fp4E2M1: return body(E2M1{});
        default: refuse_type("handles codes of", format);
    }
}

// Walks consecutive groups without dividing. Offsets are from the first of them.
struct GroupCursor {
    GroupLayout layout;
    int64_t column;
    int64_t index = 0;
    int64_t element = 0;
    int64_t byte = 0;

    GroupCursor(const Groups& groups, int64_t first)
        : layout(groups.layout), column((groups.first + first) % layout.per_row() * layout.group) {}

    int64_t length() const { return std::min(layout.group, layout.hidden - column); }

    void advance() {
        ++index;
        element += length();
        byte += layout.bytes_for(length());
        column = column + layout.group < layout.hidden ? column + layout.group : 0;
    }
};

// A batch is too short for the processor's own prefetching to start. The address may be past the end.
template <class Element>
HWY_INLINE void prefetch_next_batch(const Element* at, int64_t offset = 0) {
    const uintptr_t address = reinterpret_cast<uintptr_t>(at) + (kBatchElements + offset) * sizeof(Element);
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);  // NOLINT(performance-no-int-to-ptr)
}

bool in_whole_vectors(const GroupLayout& layout) {
    return layout.hidden % kLanes == 0 && layout.group % kLanes == 0;
}

// It ignores NaN.
HWY_INLINE float largest_magnitude(const float* x, int64_t count) {
    // As integers, magnitudes keep their order and NaN comes last.
    Ints most = ints(0);
    int64_t i = 0;
    for (; i + kLanes <= count; i += kLanes) most = hn::Max(most, hn::BitCast(kInts, hn::Abs(load_floats(x + i))));
    auto largest = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(kInts, most)));
    if (std::isnan(largest)) {
        largest = 0;
        i = 0;
    }
    for (; i < count; ++i) largest = std::max(largest, std::abs(x[i]));
    return largest;
}

// From a byte for each code of 4 or 6 bits.
void pack_narrow(int bits, const uint8_t* codes, int64_t count, uint8_t* packed) {
    if (bits == 4) {
#pragma omp simd
        for (int64_t i = 0; i < count / 2; ++i) packed[i] = codes[2 * i] | codes[2 * i + 1] << 4;
        if (count % 2 != 0) packed[count / 2] = codes[count - 1];
        return;
    }
    for (int64_t bit = 0; bit < count * bits; bit += 8) {
        const int64_t i = bit / bits;
        packed[bit / 8] = (codes[i] | (i + 1 < count ? codes[i + 1] << bits : 0)) >> bit % bits;
    }
}

// It may write one code more.
void unpack_narrow(int bits, const uint8_t* packed, int64_t count, uint8_t* codes) {
    if (bits == 4) {
#pragma omp simd
        for (int64_t i = 0; i < (count + 1) / 2; ++i) {
            codes[2 * i] = packed[i] & 0xF;
            codes[2 * i + 1] = packed[i] >> 4;
        }
        return;
    }
    for (int64_t i = 0, bit = 0; i < count; ++i, bit += bits) {
        const int both = packed[bit / 8] | packed[(bit + bits - 1) / 8] << 8;
        codes[i] = both >> bit % 8 & ((1 << bits) - 1);
    }
}

template <class Format>
void quantize_as(const QuantizeArgs& args, Range batch, const float* x) {
    const Groups groups = args.groups;
    const Scaling scaling(groups);
    const float qmax = scaling.range().most;
    const float tensor_amax = args.amax != nullptr ? *args.amax : 0;
    const bool narrow = groups.layout.bits < 8;
    std::vector<uint8_t> loose(narrow ? groups.layout.group : 0);
    std::vector<float> factors(batch.size());
    auto* codes = reinterpret_cast<uint8_t*>(args.codes + groups.byte_offset(batch.begin));
    for (GroupCursor at(groups, batch.begin); at.index < batch.size(); at.advance()) {
        const std::span values(x + at.element, at.length());
        const float amax = largest_magnitude(values.data(), at.length());
        const auto is_extreme = [amax](float value) { return std::abs(value) == amax; };
        const Scaling::Factors own = scaling.factors(
            scaling.takes_sign() && amax > 0 ? *std::ranges::find_if(values, is_extreme) : amax, tensor_amax);
        scaling.write(args.scales, batch.begin + at.index, own.bits);
        factors[at.index] = own.factor;
    }
    // Other ties and the full range of an integer are rare enough to go a value at a time.
    const bool by_value = groups.rule.ties != ScaleRule::Ties::Even || scaling.range().least != -qmax;
    // The codes are made in a second loop, so that the processor does not stall on each group's scale.
    for (GroupCursor at(groups, batch.begin); at.index < batch.size(); at.advance()) {
        const float factor = factors[at.index];
        uint8_t* target = narrow ? loose.data() : codes + at.byte;
        const auto step = [factor, qmax, divides = scaling.divides()](const float* in, uint8_t* out) HWY_ATTR {
            prefetch_next_batch(in);
            const Floats values = load_floats(in);
            store_words(Format::encode_within(
                            divides ? hn::Div(values, floats(factor)) : hn::Mul(values, floats(factor)), qmax),
                        out);
        };
        if (!by_value) each_vector(x + at.element, target, at.length(), step);
        for (int64_t i = 0; by_value && i < at.length(); ++i) {
            target[i] = std::lrint(scaling.quotient(x[at.element + i], factor)) & ((1 << groups.layout.bits) - 1);
        }
        if (narrow) pack_narrow(groups.layout.bits, loose.data(), at.length(), codes + at.byte);
    }
}

void quantize_batch(const QuantizeArgs& args, Range batch) {
    const int64_t first = args.groups.element_offset(batch.begin);
    const std::byte* stored = args.x + first * size_of(args.dtype);
    Scratch widened;
    if (args.dtype != DType::Fp32) {
        const int64_t count = args.groups.element_offset(batch.end) - first;
        widened = scratch_floats(count);
        widen(args.dtype, stored, {count}, widened.get());
    }
    const float* x = widened ? widened.get() : reinterpret_cast<const float*>(stored);
    with_format(args.groups.format, [&]<class Format>(Format) HWY_ATTR { quantize_as<Format>(args, batch, x); });
}

template <class Format>
HWY_INLINE Floats values_at(const uint8_t* codes) {
    if constexpr (std::is_same_v<Format, Integer<8>>) {
        return hn::ConvertTo(kFloats, load_words(reinterpret_cast<const int8_t*>(codes)));
    }
    return Format::decode(load_words(codes));
}

// `scales` has each part's scale of the group, and then each one's scale of the tensor.
template <class Format, int kVectors>
HWY_INLINE void sum_strip(const SumArgs& args, const uint8_t* codes, int64_t stride, const float* scales, float* out,
                          bool finished) {
    Floats sums[kVectors];
#pragma GCC unroll 4
    for (Floats& sum : sums) sum = floats(0);
    for (int part = 0; part < args.parts; ++part, codes += stride) {
#pragma GCC unroll 4
        for (int64_t v = 0; v < kVectors; ++v) {
            const Floats term = hn::Mul(values_at<Format>(codes + v * kLanes), floats(scales[part]));
            sums[v] = hn::Add(sums[v],
                              std::is_same_v<Format, E2M1> ? hn::Mul(term, floats(scales[args.parts + part])) : term);
        }
    }
#pragma GCC unroll 4
    for (int64_t v = 0; v < kVectors; ++v) {
        finished ? hn::Stream(with_full_nan(sums[v]), kFloats, out + v * kLanes)
                 : store_floats(sums[v], out + v * kLanes);
    }
}

// If `finished`, it writes `sums` past the caches. Otherwise it may write up to a vector past the end.
template <class Format>
void sum_as(const SumArgs& args, Range batch, float* sums, bool finished) {
    constexpr int kStrip = std::is_same_v<Format, Integer<8>> ? 4 : 1;  // the others take long enough to decode
    const Groups groups = args.groups;
    const int parts = args.parts;
    const int64_t part_bytes = groups.code_bytes();
    const bool narrow = groups.layout.bits < 8;
    // Codes are copied where a vector of them could not be read in place.
    const bool staged = narrow || !in_whole_vectors(groups.layout);
    const int64_t stride = staged ? groups.layout.group + kLanes : part_bytes;
    std::vector<uint8_t> loose(staged ? parts * stride : 0);
    const Scaling scaling(groups);
    const auto amax_of = [&args](int part) { return args.amax != nullptr ? *args.amax_of(part) : 0; };
    std::vector<float> scales_of_parts(size_t{2} * parts);
    float* scales = scales_of_parts.data();
    for (int part = 0; part < parts; ++part) scales[parts + part] = scaling.tensor_scale(amax_of(part));
    const auto* stored = reinterpret_cast<const uint8_t*>(args.codes + groups.byte_offset(batch.begin));
    for (GroupCursor at(groups, batch.begin); at.index < batch.size(); at.advance()) {
        const int64_t length = at.length();
        for (int part = 0; part < parts; ++part) {
            scales[part] =
                scaling.group_scale(args.scales, part * groups.count + batch.begin + at.index, amax_of(part));
            const uint8_t* own = stored + part * part_bytes + at.byte;
            for (int64_t line = 0; line < length; line += 64) prefetch_next_batch(own, line);
            if (narrow) unpack_narrow(groups.layout.bits, own, length, &loose[part * stride]);
            if (staged && !narrow) std::copy_n(own, length, &loose[part * stride]);
        }
        const uint8_t* codes = staged ? loose.data() : stored + at.byte;
        int64_t i = 0;
        for (; kStrip > 1 && i + kStrip * kLanes <= length; i += kStrip * kLanes) {
            sum_strip<Format, kStrip>(args, codes + i, stride, scales, sums + at.element + i, finished);
        }
        for (; i < length; i += kLanes) {
            sum_strip<Format, 1>(args, codes + i, stride, scales, sums + at.element + i, finished);
        }
    }
}

void sum_parts(const SumArgs& args, Range batch, float* sums, bool finished) {
    const auto with = [&]<class Format>(Format) HWY_ATTR { sum_as<Format>(args, batch, sums, finished); };
    args.groups.format == DType::HiFloat8 ? with(HiFloat8{}) : with_format(args.groups.format, with);
}

// An output too large for the caches goes straight to memory, which saves reading it first.
bool streams(const SumArgs& args) {
    constexpr int64_t kLeastElements = int64_t{1} << 18;
    return args.dtype == DType::Fp32 && args.parts > 0 && args.addend == nullptr && args.gain == 1 &&
           in_whole_vectors(args.groups.layout) && reinterpret_cast<uintptr_t>(args.out) % sizeof(Floats) == 0 &&
           args.groups.elements() >= kLeastElements;
}

void sum_batch(const SumArgs& args, Range batch) {
    const int64_t first = args.groups.element_offset(batch.begin);
    std::byte* out = args.out + first * size_of(args.dtype);
    if (streams(args)) {
        sum_parts(args, batch, reinterpret_cast<float*>(out), true);
        return hwy::FlushStream();
    }
    const int64_t count = args.groups.element_offset(batch.end) - first;
    const Scratch sums = scratch_floats(count + kLanes);
    if (args.parts > 0) {
        sum_parts(args, batch, sums.get(), false);
    } else {
        std::fill_n(sums.get(), count, 0.0F);
    }
    if (args.addend != nullptr) {
        const Scratch addend = scratch_floats(count);
        widen(args.addend_dtype, args.addend + first * size_of(args.addend_dtype), {count}, addend.get());
        each_vector(addend.get(), sums.get(), count, [](const float* in, float* sum) HWY_ATTR {
            store_floats(hn::Add(load_floats(sum), load_floats(in)), sum);
        });
    }
    if (const float gain = args.gain; gain != 1) {
        each_vector(sums.get(), sums.get(), count, [gain](const float* in, float* sum) HWY_ATTR {
            store_floats(hn::Mul(load_floats(in), floats(gain)), sum);
        });
    }
    narrow(args.dtype, sums.get(), count, out);
}

}  // namespace
}  // namespace rankcheck::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace rankcheck::kernels::cpu {

namespace {

HWY_EXPORT(quantize_batch);
HWY_EXPORT(sum_batch);

void in_batches(const Groups& groups, const std::function<void(Range)>& body) {
    const int64_t each = std::max<int64_t>(1, HWY_NAMESPACE::kBatchElements / groups.layout.group);
    parallel_for(ceil_div(groups.count, each), [&](int64_t i) {
        body({i * each, std::min(groups.count, (i + 1) * each)});
    });
}

}  // namespace

std::string_view queue_quantize(const QuantizeArgs& args, void* /*stream*/) {
    require_known_types(args);
    in_batches(args.groups, [&](Range batch) { HWY_DYNAMIC_DISPATCH(quantize_batch)(args, batch); });
    return "quantize";
}

const Registration kQuantizeKernel("cpu", queue_quantize);

std::string_view queue_sum(const SumArgs& args, void* /*stream*/) {
    require_known_types(args);
    in_batches(args.groups, [&](Range batch) { HWY_DYNAMIC_DISPATCH(sum_batch)(args, batch); });
    return "sum";
}

const Registration kSumKernel("cpu", queue_sum);

}  // namespace rankcheck::kernels::cpu
#endif
