// Ways to plant a fault in an attention call.
#pragma once

#include "ops/faults/attention_style.h"
#include "ops/faults/fault.h"

namespace rankcheck {

// One query and head of a call, in a host copy of its outputs.
struct OutputRow {
    int batch;
    int query;
    int head;
    std::span<float> out;
    float& lse;  // goes nowhere if the call has no such output
};

// Calls `change` for each row, and writes the outputs back.
void edit_rows(const Rig& rig, const kernels::AttentionArgs& args,
               const std::function<void(const AttentionValues&, const OutputRow&)>& change);

using AttentionFits = bool (*)(const kernels::AttentionArgs&, DType);

// The host computes every row.
Fault in_style(const char* name, const char* summary, AttentionFits fits, AttentionStyle style, bool harmless = false);

// The real kernel, with other arguments.
Fault with_args(const char* name, const char* summary, AttentionFits fits, void (*change)(kernels::AttentionArgs&));

}  // namespace rankcheck
