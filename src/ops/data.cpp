#include "ops/data.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/random.h"

namespace rankcheck {
namespace {

constexpr int64_t kOutlierSpacing = 97;  // prime, so that outliers fall on a different lane in each group
constexpr int64_t kRepeatedTokens = 3;

void amplify(std::span<double> values, double gain) {
    for (double& value : values) value *= gain;
}

// Calls visit(row, column, part) with the part of each row that `values` holds, and the column at which it starts.
template <class Visit>
void for_each_row(int64_t width, int64_t offset, std::span<double> values, const Visit& visit) {
    for (int64_t row = offset / width, column = offset % width; !values.empty(); ++row, column = 0) {
        const int64_t count = std::min(width - column, std::ssize(values));
        visit(row, column, values.first(count));
        values = values.subspan(count);
    }
}

// Amplifies the columns `first`, `first + spacing` and so on.
void amplify_columns(int64_t width, int64_t offset, std::span<double> values, int64_t first, int64_t spacing,
                     double gain) {
    for_each_row(width, offset, values, [=](int64_t /*row*/, int64_t column, std::span<double> part) {
        for (int64_t i = (first + spacing - column % spacing) % spacing; i < std::ssize(part); i += spacing) {
            part[i] *= gain;
        }
    });
}

// Walks the values of `dtype` between 1/16 and 16, of both signs, in a cycle of prime length, so that no
// stride of a tensor maps it onto itself.
void write_position_codes(DType dtype, const Draw& draw, std::span<double> values) {
    const int64_t period = dtype == DType::Bf16 ? 2039 : dtype == DType::Fp16 ? 16381 : 134217689;
    const int64_t step = period * 5 / 8;
    const uint64_t least = encode(dtype, 0x1p-4);
    int64_t code = (draw.offset + draw.rank * (period * 382 / 1000)) % period * step % period;
    for (double& value : values) {
        value = (code % 2 == 0 ? 1 : -1) * decode(dtype, least + code / 2);
        code += code + step < period ? step : step - period;
    }
}

// One channel moves all of a row's scores to +100 or -100. Unmasked padding scores 0, and exp(100) overflows.
void offset_scores(const DataRequest& request, int64_t offset, std::span<double> values) {
    const double size = std::sqrt(100 * std::sqrt(static_cast<double>(request.width)));
    for_each_row(request.width, offset, values, [&](int64_t row, int64_t column, std::span<double> part) {
        if (column != 0) return;
        part[0] = request.role == Role::Query && row * request.width / request.token % 2 == 0 ? -size : size;
    });
}

// One channel takes every product q . k of every other token to -61,440, below a running maximum that starts finite.
void lower_scores(const DataRequest& request, int64_t offset, std::span<double> values) {
    for_each_row(request.width, offset, values, [&](int64_t row, int64_t column, std::span<double> part) {
        if (column != 0) return;
        part[0] = request.role == Role::Key ? 256 : row * request.width / request.token % 2 == 0 ? -240 : 0;
    });
}

void zero_some_groups(const DataRequest& request, const Draw& draw, std::span<double> values) {
    const int64_t per_row = ceil_div(request.width, request.group);
    for_each_row(request.width, draw.offset, values, [&](int64_t row, int64_t column, std::span<double> part) {
        for_each_row(request.group, column, part, [&](int64_t in_row, int64_t /*start*/, std::span<double> members) {
            const int64_t group = row * per_row + in_row;
            if (group % 7 == 1 || group % 11 == 2 + draw.rank % 9) std::fill(members.begin(), members.end(), 0);
        });
    });
}

// Each group is a tenth of the one before, in a cycle of seven.
void shrink_groups(const DataRequest& request, int64_t offset, std::span<double> values) {
    constexpr std::array kGains = {1.0, 1e-1, 1e-2, 1e-3, 1e-4, 1e-5, 1e-6};
    const int64_t per_row = ceil_div(request.width, request.group);
    for_each_row(request.width, offset, values, [&](int64_t row, int64_t column, std::span<double> part) {
        for_each_row(request.group, column, part, [&](int64_t in_row, int64_t /*start*/, std::span<double> members) {
            amplify(members, kGains[(row * per_row + in_row) % kGains.size()]);
        });
    });
}

// These two turn normal values into those of the kind.
void shape_query_or_key(const DataRequest& request, int64_t offset, std::span<double> values) {
    if (request.kind == DataKind::Peaked && request.role == Role::Query) amplify(values, 4);
    if (request.kind == DataKind::Outliers) amplify_columns(request.width, offset, values, 0, request.width, 4);
    if (request.kind == DataKind::OffsetScores) offset_scores(request, offset, values);
    if (request.kind == DataKind::LowScores) lower_scores(request, offset, values);
}

void shape_payload(const DataRequest& request, const Draw& draw, std::span<double> values) {
    switch (request.kind) {
        case DataKind::Outliers:
            return amplify_columns(request.width, draw.offset, values, 5 % request.width, kOutlierSpacing, 100);
        case DataKind::ZeroGroups: return zero_some_groups(request, draw, values);
        case DataKind::Position: return write_position_codes(request.dtype, draw, values);
        case DataKind::Peaked:
            if (request.role == Role::Payload) {
                amplify_columns(request.width, draw.offset, values, 0, request.group, 64);
            }
            return;
        case DataKind::NearEqual:
            amplify(values, 32 * unit_roundoff(request.dtype));
            for (double& value : values) value = 256 * (1 + value);
            return;
        case DataKind::OffsetValues:
            for (double& value : values) value += 4;
            return;
        case DataKind::WideRange:
            if (request.role == Role::Payload) shrink_groups(request, draw.offset, values);
            return;
        case DataKind::Subnormal: return amplify(values, 2 * smallest_subnormal(request.dtype));
        case DataKind::Constant: return std::fill(values.begin(), values.end(), 0.7 + 0.1 * (draw.rank % 32));
        case DataKind::Tiny:
        case DataKind::Huge: return amplify(values, data_gain(request.kind, request.dtype));
        default: return;
    }
}

bool has_extreme_size(DataKind kind) {
    return kind == DataKind::Tiny || kind == DataKind::Huge || kind == DataKind::Subnormal ||
           kind == DataKind::NearEqual;
}

}  // namespace

const Names& data_names() {
    static const Names kNames = {"normal",   "uniform",    "outliers",      "tiny",       "huge",      "zero_groups",
                                 "position", "peaked",     "offset_scores", "near_equal", "subnormal", "constant",
                                 "repeated", "low_scores", "offset_values", "wide_range"};
    return kNames;
}

double data_gain(DataKind kind, DType dtype) {
    if (kind == DataKind::Huge) return dtype == DType::Fp16 ? 128 : 1e30;
    return kind == DataKind::Tiny ? 1e-6 : 1;
}

Generator data_generator(const DataRequest& request) {
    return [request, stream = Random::number_of(request.stream)](const Draw& draw, std::span<double> values) {
        const Random random(draw.seed, draw.rank, stream);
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
        if (request.role == Role::Query || request.role == Role::Key) {
            shape_query_or_key(request, draw.offset, values);
        } else if (request.role != Role::Gradient || !has_extreme_size(request.kind)) {
            shape_payload(request, draw, values);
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
