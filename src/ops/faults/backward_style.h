// Attention's backward pass on the host, in the arithmetic of other kernels or with their mistakes.
#pragma once

#include "kernels/attention_backward.h"
#include "ops/faults/fault.h"

namespace rankcheck {

// How it differs from FlashAttention's, which works in fp32 and rounds P and dS to the case's type.
struct BackwardStyle {
    bool exact_delta = false;    // D is the sum of P dP
    bool scaled_first = false;   // dS is scaled, and then rounded
    bool narrow_scores = false;  // the scores and dP are stored in the case's type
    bool narrow_heads = false;   // so are each query head's dk and dv
    bool narrow_parts = false;   // and all that the call adds
    int64_t narrow_every = 0;    // the running sums are rounded after so many terms

    bool own_forward = false;  // the output and lse are those of the call's keys alone
    bool no_delta = false;
    bool no_slope = false;        // of the soft cap
    bool last_head_only = false;  // of a group, in dk and dv
    bool tile_lost = false;       // the first 16 queries' dq lacks the first 16 keys
};

using BackwardFits = bool (*)(const kernels::AttentionBackwardArgs&, DType);

Fault backward_in_style(const char* name, const char* summary, BackwardFits fits, BackwardStyle style,
                        bool harmless = false);

}  // namespace rankcheck
