#include "ops/data.h"

#include <cmath>

#include "core/random.h"

namespace rankcheck {
namespace {

constexpr int64_t kOutlierSpacing = 97;  // prime, so that outliers fall on a different lane in each group
constexpr int64_t kRepeatedTokens = 3;

// Walks the values of `dtype` between 1/16 and 16, of both signs, in a cycle of prime length, so that no
// stride of a tensor maps it onto itself.
double position_code(DType dtype, int rank, int64_t index) {
    const int64_t period = dtype == DType::Bf16 ? 2039 : dtype == DType::Fp16 ? 16381 : 134217689;
    const int64_t step = period * 5 / 8;
    const int64_t code = (index + rank * (period * 382 / 1000)) % period * step % period;
    return (code % 2 == 0 ? 1 : -1) * decode(dtype, encode(dtype, 0x1p-4) + code / 2);
}

// One channel moves all of a row's scores to +100 or -100. Unmasked padding scores 0, and exp(100) overflows.
double offset_score_value(const DataRequest& request, int64_t index, double normal) {
    if (index % request.width != 0) return normal;
    const double size = std::sqrt(100 * std::sqrt(static_cast<double>(request.width)));
    return request.role == Role::Query && index / request.token % 2 == 0 ? -size : size;
}

double query_or_key_value(const DataRequest& request, int64_t index, double normal) {
    switch (request.kind) {
        case DataKind::Peaked: return request.role == Role::Query ? 4 * normal : normal;
        case DataKind::Outliers: return index % request.width == 0 ? 4 * normal : normal;
        case DataKind::OffsetScores: return offset_score_value(request, index, normal);
        default: return normal;
    }
}

double payload_value(const DataRequest& request, int rank, int64_t index, double normal) {
    const int64_t column = index % request.width;
    const int64_t group = index / request.width * ceil_div(request.width, request.group) + column / request.group;
    switch (request.kind) {
        case DataKind::Outliers: return column % kOutlierSpacing == 5 % request.width ? 100 * normal : normal;
        case DataKind::ZeroGroups: return group % 7 == 1 || group % 11 == 2 + rank % 9 ? 0 : normal;
        case DataKind::Position: return position_code(request.dtype, rank, index);
        case DataKind::Peaked:
            return request.role == Role::Payload && column % request.group == 0 ? 64 * normal : normal;
        case DataKind::NearEqual: return 256 * (1 + 32 * unit_roundoff(request.dtype) * normal);
        case DataKind::Subnormal: return 2 * smallest_subnormal(request.dtype) * normal;
        case DataKind::Constant: return 0.7 + 0.1 * (rank % 32);
        default: return data_gain(request.kind, request.dtype) * normal;
    }
}

}  // namespace

const Names& data_names() {
    static const Names kNames = {"normal",      "uniform",  "outliers", "tiny",          "huge",
                                 "zero_groups", "position", "peaked",   "offset_scores", "near_equal",
                                 "subnormal",   "constant", "repeated"};
    return kNames;
}

double data_gain(DataKind kind, DType dtype) {
    if (kind == DataKind::Huge) return dtype == DType::Fp16 ? 128 : 1e30;
    return kind == DataKind::Tiny ? 1e-6 : 1;
}

Generator data_generator(const DataRequest& request) {
    return [request](const Draw& draw, std::span<double> values) {
        const Random random(draw.seed, draw.rank, request.stream);
        if (request.kind == DataKind::Uniform) return random.uniform(draw.offset, values);
        if (request.kind == DataKind::Repeated) {
            const int64_t period = kRepeatedTokens * request.token;
            for (int64_t done = 0, count = 0; done < std::ssize(values); done += count) {
                const int64_t start = (draw.offset + done) % period;
                count = std::min(period - start, std::ssize(values) - done);
                random.normal(start, values.subspan(done, count));
            }
            return;
        }
        random.normal(draw.offset, values);
        if (request.kind == DataKind::Normal) return;
        const bool scores = request.role == Role::Query || request.role == Role::Key;
        for (int64_t i = 0; i < std::ssize(values); ++i) {
            values[i] = scores ? query_or_key_value(request, draw.offset + i, values[i])
                               : payload_value(request, draw.rank, draw.offset + i, values[i]);
        }
    };
}

Generator mask_generator(DType dtype, int64_t width) {
    return [dtype, width](const Draw& draw, std::span<double> values) {
        std::vector<double> chance(values.size());
        Random(draw.seed, draw.rank, "mask/hidden").uniform(draw.offset, chance);
        Random(draw.seed, draw.rank, "mask").normal(draw.offset, values);
        for (int64_t i = 0; i < std::ssize(values); ++i) {
            const int64_t row = (draw.offset + i) / width % 7;
            const bool hidden = chance[i] < 0.25 || row == 2 || (row == 4 && (draw.offset + i) % width < width * 3 / 4);
            const double shown = !is_integer(dtype) ? 2 * values[i] : values[i] < 0 ? -1 : 256;
            values[i] = !hidden ? shown : is_integer(dtype) ? 0 : -HUGE_VAL;
        }
    };
}

}  // namespace rankcheck
