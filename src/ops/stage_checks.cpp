#include "ops/stage_checks.h"

#include <algorithm>
#include <cfloat>
#include <cstring>

#include "golden/allreduce.h"
#include "judge/verdict.h"
#include "kernels/copy.h"
#include "kernels/parts.h"
#include "ops/host_copy.h"

namespace rankcheck {

namespace {

StageStatus check_copy(const kernels::CopyArgs& args, const StageContext& context) {
    const auto offset = [](const kernels::Pitch& by, int64_t i, int64_t j, int64_t k) {
        return i * by.outer + j * by.middle + k * by.inner;
    };
    const auto whole = [&](const std::byte* start, const kernels::Pitch& by) {
        return context.memory.read(start, offset(by, args.outer - 1, args.middle - 1, args.inner - 1) + args.run);
    };
    const Bytes source = whole(args.source, args.source_pitch);
    const Bytes target = whole(args.target, args.target_pitch);
    for (int64_t run = 0; run < args.outer * args.middle * args.inner; ++run) {
        const Shape at = coordinates({args.outer, args.middle, args.inner}, run);
        if (std::memcmp(&source[offset(args.source_pitch, at[0], at[1], at[2])],
                        &target[offset(args.target_pitch, at[0], at[1], at[2])], args.run) != 0) {
            return StageStatus::Wrong;
        }
    }
    return StageStatus::Right;
}

// The worst status of `count` items, of which check() takes `step` at a time. All at once, in fp64, would take more
// memory than the whole case.
StageStatus in_pieces(int64_t count, int64_t step, const std::function<StageStatus(Range)>& check) {
    StageStatus status = StageStatus::Right;
    for (int64_t first = 0; first < count && status != StageStatus::Wrong; first += step) {
        status = std::max(status, check({first, std::min(first + step, count)}));
    }
    return status;
}

constexpr int64_t kValuesInPiece = 1 << 18;

StageStatus check_amax(const kernels::AmaxArgs& args, const StageContext& context) {
    float largest = 0;
    for (int64_t first = 0; first < args.count; first += kValuesInPiece) {
        const int64_t count = std::min(kValuesInPiece, args.count - first);
        for (const float value : context.memory.values(args.x + first * size_of(args.dtype), args.dtype, count)) {
            largest = std::max(largest, std::abs(value));
        }
    }
    const float made = context.memory.values(reinterpret_cast<const std::byte*>(args.amax), DType::Fp32, 1)[0];
    return made == largest ? StageStatus::Right : StageStatus::Wrong;
}

StageStatus check_quantize_of(const kernels::QuantizeArgs& args, Range which, const StageContext& context) {
    const kernels::Groups& all = args.groups;
    const kernels::Groups groups = all.part(which.begin, which.end);
    const std::vector<float> x = context.memory.values(args.x + all.element_offset(which.begin) * size_of(args.dtype),
                                                       args.dtype, groups.elements());
    const QuantizedValues made =
        QuantizedValues::read(context.memory, groups, args.codes + all.byte_offset(which.begin),
                              args.scales + which.begin * all.bytes_per_scale(), args.amax);
    if (!(made.amax >= 0 && made.amax < HUGE_VALF)) return StageStatus::Unchecked;
    golden::Quantizer quantizer = quantizer_of(groups);
    quantizer.reciprocal = context.arithmetic.reciprocal;
    StageStatus status = StageStatus::Right;
    for (int64_t group = 0; group < groups.count; ++group) {
        const int64_t first = groups.element_offset(group);
        const auto values = std::span(x).subspan(first, groups.length(group));
        if (!std::all_of(values.begin(), values.end(), [](float value) { return std::isfinite(value); })) {
            status = StageStatus::Unchecked;
            continue;
        }
        std::vector<golden::Enclosure> expected;
        for (const float value : values) expected.push_back(golden::Enclosure::of(value));
        quantizer.through_wire(expected, golden::Enclosure::of(made.amax));
        for (size_t i = 0; i < expected.size(); ++i) {
            const double decoded = static_cast<double>(made.codes[first + i]) * made.scales[group] * made.tensor_scale;
            if (!std::isfinite(expected[i].value)) return StageStatus::Unchecked;
            if (!(expected[i].low <= decoded && decoded <= expected[i].high)) return StageStatus::Wrong;
        }
    }
    return status;
}

StageStatus check_sum_of(const kernels::SumArgs& args, Range groups, const StageContext& context) {
    const std::vector<std::vector<double>> terms = read_terms(context.memory, args, groups);
    const int64_t first = args.groups.element_offset(groups.begin);
    const int64_t count = args.groups.element_offset(groups.end) - first;
    Expectation expected{.dtype = args.dtype,
                         .shape = {count},
                         .exact = std::vector<double>(count),
                         .bound = std::vector<double>(count)};
    for (int64_t i = 0; i < count; ++i) {
        double magnitudes = 0;
        for (const std::vector<double>& term : terms) {
            expected.exact[i] += term[i];
            magnitudes += std::abs(term[i]);
        }
        expected.bound[i] =
            golden::sum_bound(std::ssize(terms) + (args.gain != 1 ? 2 : 0), magnitudes, context.arithmetic.accumulator);
    }
    return judge_stage(std::move(expected),
                       context.memory.values(args.out + first * size_of(args.dtype), args.dtype, count),
                       context.arithmetic);
}

StageStatus check_quantize(const kernels::QuantizeArgs& args, const StageContext& context) {
    return in_pieces(args.groups.count, ceil_div(kValuesInPiece, args.groups.layout.group),
                     [&](Range groups) { return check_quantize_of(args, groups, context); });
}

StageStatus check_sum(const kernels::SumArgs& args, const StageContext& context) {
    return in_pieces(args.groups.count, ceil_div(kValuesInPiece, (args.parts + 1) * args.groups.layout.group),
                     [&](Range groups) { return check_sum_of(args, groups, context); });
}

// Its order is given, so it has one right result. Zeros that it wrote have been added to since.
StageStatus check_add(const kernels::AddArgs& args, const StageContext& context) {
    if (args.parts == 0) return StageStatus::Right;
    const auto rows = [&](const void* first, DType dtype, int64_t pitch) {
        return context.memory.values(static_cast<const std::byte*>(first), dtype,
                                     (args.rows - 1) * pitch + args.columns);
    };
    std::vector<float> sums = rows(args.source, DType::Fp32, args.source_pitch);
    for (int part = 1; part < args.parts; ++part) {
        std::ranges::transform(sums, rows(args.source + part * args.part_pitch, DType::Fp32, args.source_pitch),
                               sums.begin(), std::plus());
    }
    const std::vector<float> made = rows(args.target, args.dtype, args.target_pitch);
    for (int64_t i = 0; i < args.rows * args.columns; ++i) {
        const double wanted = round_to(args.dtype, sums[i / args.columns * args.source_pitch + i % args.columns]);
        const double own = made[i / args.columns * args.target_pitch + i % args.columns];
        if (own != wanted && !(std::isnan(own) && std::isnan(wanted))) return StageStatus::Wrong;
    }
    return StageStatus::Right;
}

}  // namespace

StageStatus check_stage(const std::vector<StageCheck>& checks, const kernels::Call& call, const StageContext& context) {
    for (const StageCheck& check : checks) {
        if (check.family == call.family()) return check.run(call, context);
    }
    return StageStatus::Unchecked;
}

StageStatus judge_stage(Expectation expectation, std::span<const float> output, const golden::Arithmetic& arithmetic) {
    if (arithmetic.truncated_output) golden::allow_truncation(expectation);
    const Status status = judge(expectation, std::vector<double>(output.begin(), output.end()), {}).status;
    return status == Status::Pass   ? StageStatus::Right
           : status == Status::Fail ? StageStatus::Wrong
                                    : StageStatus::Unchecked;
}

StageCheck copy_check() {
    return StageCheck(check_copy);
}

StageCheck amax_check() {
    return StageCheck(check_amax);
}

StageCheck quantize_check() {
    return StageCheck(check_quantize);
}

StageCheck add_check() {
    return StageCheck(check_add);
}

StageCheck sum_check() {
    return StageCheck(check_sum);
}

}  // namespace rankcheck
