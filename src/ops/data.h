// The `data` key: generators of ordinary inputs, and of inputs that break kernels.
#pragma once

#include "ops/inputs.h"

namespace rankcheck {

enum class DataKind {
    Normal,
    Uniform,
    Outliers,
    Tiny,
    Huge,
    ZeroGroups,
    Position,
    Peaked,
    OffsetScores,
    NearEqual,
    Subnormal,
    Constant,
    Repeated,
    LowScores,
    OffsetValues,
    WideRange,
};

// In the order of DataKind.
const Names& data_names();

// Queries and keys keep their size under most kinds, or the softmax would turn into a choice of one key.
// A gradient is multiplied by the values, so it keeps its size where they are extreme.
enum class Role { Payload, Query, Key, Value, Gradient };

struct DataRequest {
    std::string stream;  // names the random numbers
    DataKind kind = DataKind::Normal;
    DType dtype = DType::Fp32;
    Role role = Role::Payload;
    int64_t width = 1;  // of the last axis
    int64_t group = 1;  // elements of a row that belong together
    int64_t token = 1;  // elements of one token
};

Generator data_generator(const DataRequest& request);

// The factor by which Tiny and Huge scale normal values, else 1.
double data_gain(DataKind kind, DType dtype);

// Values of a mask whose rows are `width` long. A quarter of the keys are hidden. Of every seven rows, one sees
// nothing and one only its last quarter, which leaves whole tiles and splits empty.
Generator mask_generator(DType dtype, int64_t width);

}  // namespace rankcheck
