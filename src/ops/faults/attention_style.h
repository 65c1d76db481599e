// Attention on the host, in the arithmetic of other kernels or with their mistakes.
#pragma once

#include <cmath>

#include "ops/host_copy.h"

namespace rankcheck {

// How it differs from a one-pass softmax in fp32 with probabilities rounded to the case's type.
struct AttentionStyle {
    bool normalise_first = false;
    bool sum_rounded = false;  // the row sum is of the rounded probabilities
    bool narrow_scores = false;
    bool narrow_products = false;     // q . k is stored too, before it is scaled
    bool narrow_accumulator = false;  // rounded after every 16 keys
    bool truncated = false;
    bool cubic_exp = false;
    bool fp8_probabilities = false;  // e4m3, with the largest at 256
    bool short_sums = false;         // every addend of P v is cut to 13 fraction bits of the sum
    bool fp16_sums = false;          // those that exceed its range overflow
    int narrow_parts = 1;            // with more, the output of each is rounded before they are merged

    // The maximum follows a tile of 64 keys only if that raises it 16-fold, and P v cuts weights at 448 / 256 of it.
    bool saturated_weights = false;
    bool full_last_page_empty = false;
    int sink_count = 1;
    bool local_slopes = false;         // the second half of the heads has the first half's ALiBi
    int zero_keys = 0;                 // padding that is not masked
    bool cap_after_mask = false;       // so the padding of the last tile of 64 keys scores -softcap
    float least_product = -HUGE_VALF;  // where the running maximum of q . k starts
};

// Returns the row's log-sum-exp, in the call's conventions.
float attend_in_style(const AttentionStyle& style, const AttentionValues& in, int batch, int query, int head,
                      std::span<float> out);

}  // namespace rankcheck
