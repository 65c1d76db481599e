// Faults of attention kernels, and other right ways to compute attention.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/faults/attention_call.h"

namespace rankcheck {
namespace {

using Args = kernels::AttentionArgs;

using Fits = AttentionFits;
using Row = OutputRow;

bool any_call(const Args& /*args*/, DType /*dtype*/) {
    return true;
}

bool narrow_call(const Args& /*args*/, DType dtype) {
    return dtype != DType::Fp32;
}

bool plain_call(const Args& args, DType /*dtype*/) {
    return args.cu_seqlens == nullptr && args.mask_kind == kernels::MaskKind::None;
}

// The real kernel, and then a change to each row of its outputs.
Fault in_rows(const char* name, const char* summary, Fits fits, void (*change)(const Row&)) {
    return kernel_fault<Args>(name, summary, fits, [change](Rig& rig, const Args& args) {
        rig.launch(args);
        edit_rows(rig, args, [&](const AttentionValues&, const Row& row) { change(row); });
    });
}

void tile_kv_heads(Rig& rig, const Args& all) {
    for (int head = 0; head < all.heads; ++head) {
        Args one = all;
        one.q += head * all.q_strides.head * size_of(all.dtype);
        one.out += head * all.out_strides.head * size_of(all.out_dtype());
        if (all.sinks != nullptr) one.sinks += head;
        if (all.alibi_slopes != nullptr) one.alibi_slopes += head;
        if (all.lse != nullptr) one.lse += head * all.lse_strides.head;
        one.heads = one.heads_per_kv = 1;
        one.first_head = head % (all.kv_head(all.heads - 1) + 1);
        rig.launch(one);
    }
}

void drop_first_key(Args& args) {
    args.k += args.k_strides.token * size_of(args.dtype);
    args.v += args.v_strides.token * size_of(args.dtype);
    --args.kv_len;
}

std::vector<Fault> argument_faults() {
    return {
        with_args("softmax-scale", "the scores' scale is 1% too large", any_call,
                  [](Args& args) { args.scale *= 1.01F; }),
        with_args(
            "first-key-dropped", "the first key is left out",
            [](const Args& args, DType dtype) { return plain_call(args, dtype) && args.kv_len > 1; }, drop_first_key),
        with_args(
            "causal-top-left", "the causal mask is aligned top-left (onnx#8068)",
            [](const Args& args, DType) { return args.right == 0 && args.kv_len > args.q_len && !args.top_left; },
            [](Args& args) { args.top_left = true; }),
        with_args(
            "causal-off-by-one", "a causal query sees one key too many",
            [](const Args& args, DType) { return args.right == 0; }, [](Args& args) { args.right = 1; }),
        with_args(
            "kv-ratio", "query and KV heads are padded apart, which changes their ratio (vllm-omni#5716)",
            [](const Args& args, DType) {
                return !args.paged() && args.heads_per_kv > 1 && args.kv_head(args.heads - 1) > 0;
            },
            [](Args& args) { ++args.heads_per_kv; }),
        with_args(
            "window-off-by-one", "a window sees one key too many (transformers#39408, sglang#34273)",
            [](const Args& args, DType) { return args.left >= 0; }, [](Args& args) { ++args.left; }),
        with_args(
            "window-one-sided", "a window's right bound is ignored (flashinfer#4893)",
            [](const Args& args, DType) { return args.right > 0; }, [](Args& args) { args.right = -1; }),
        with_args(
            "default-scale", "the given scale is ignored (ollama#13893)",
            [](const Args& args, DType) { return std::abs(args.scale * std::sqrt(args.head_dim) - 1) > 1e-3; },
            [](Args& args) { args.scale = 1 / std::sqrt(static_cast<float>(args.head_dim)); }),
        with_args(
            "sequences-joined", "packed sequences, or text and its padding, see each other",
            [](const Args& args, DType) { return !args.paged() && args.cu_seqlens != nullptr; },
            [](Args& args) {
                args.cu_seqlens = args.cu_seqlens_k = nullptr;
                args.sequences = 1;
            }),
        with_args(
            "read-past-cache", "one slot past the cache's length is read (flash-attention#2374)",
            [](const Args& args, DType) {
                return !args.paged() && args.v_strides.head > int64_t{args.kv_len} * args.value_dim();
            },
            [](Args& args) { ++args.kv_len; }),
        kernel_fault<Args>(
            "kv-heads-tiled", "query head h reads KV head h % kv_heads (jax-js#180)",
            [](const Args& args, DType dtype) {
                return plain_call(args, dtype) && args.heads_per_kv > 1 && args.kv_head(args.heads - 1) > 0;
            },
            tile_kv_heads),
    };
}

// The real kernel, except in the rows that are `struck`.
Fault in_some_rows(const char* name, const char* summary, Fits fits, bool (*struck)(const Row&), AttentionStyle style) {
    return kernel_fault<Args>(name, summary, fits, [=](Rig& rig, const Args& args) {
        rig.launch(args);
        edit_rows(rig, args, [&](const AttentionValues& in, const Row& row) {
            if (struck(row)) row.lse = attend_in_style(style, in, row.batch, row.query, row.head, row.out);
        });
    });
}

// The real kernel, except in the rows in which the style makes a difference.
Fault where_it_matters(const char* name, const char* summary, AttentionStyle style) {
    return kernel_fault<Args>(name, summary, any_call, [=](Rig& rig, const Args& args) {
        rig.launch(args);
        edit_rows(rig, args, [&](const AttentionValues& in, const Row& row) {
            std::vector<float> right(row.out.size());
            std::vector<float> wrong(row.out.size());
            attend_in_style({}, in, row.batch, row.query, row.head, right);
            attend_in_style(style, in, row.batch, row.query, row.head, wrong);
            if (wrong != right) std::ranges::copy(wrong, row.out.begin());
        });
    });
}

void merge_empty_splits(Rig& rig, const Args& args) {
    rig.launch(args);
    edit_rows(rig, args, [&](const AttentionValues& in, const Row& row) {
        const std::vector<double> bias = in.bias(row.batch, row.query, row.head);
        const auto two_splits = std::span(bias).first(2 * bias.size() / args.splits);
        if (std::ranges::max(two_splits) == -HUGE_VAL) std::ranges::fill(row.out, NAN);
    });
}

std::vector<Fault> host_faults() {
    const auto first_head = [](const Row& row) { return row.head == 0 && row.batch == 0; };
    const auto first_tile = [](const Row& row) { return row.head == 0 && row.batch == 0 && row.query < 16; };
    return {
        where_it_matters("finite-start", "the running maximum starts at -50,000 (flashinfer#4267)",
                         {.least_product = -5e4F}),
        in_style("cap-after-mask", "the soft cap comes after the mask of the last tile, in decoding (flashinfer#350)",
                 [](const Args& args, DType) { return !args.paged() && args.softcap > 0 && args.q_len == 1; },
                 {.cap_after_mask = true}),
        in_style("short-sums", "P V is added with 13 fraction bits (flash-attention#2250)", any_call,
                 {.short_sums = true}),
        where_it_matters("fp16-sums", "P V overflows where it exceeds fp16 (SageAttention#93)", {.fp16_sums = true}),
        kernel_fault<Args>(
            "empty-splits-nan", "merging two splits that see nothing gives NaN (flashinfer#4051)",
            [](const Args& args, DType) { return !args.paged() && args.splits > 1; }, merge_empty_splits),
        in_some_rows("head-truncated", "one head's output is rounded toward zero", narrow_call, first_head,
                     {.truncated = true}),
        in_some_rows("tile-accumulator", "one tile of 16 queries accumulates in fp16 or bf16", narrow_call, first_tile,
                     {.narrow_accumulator = true}),
    };
}

}  // namespace

Fault narrow_attention() {
    return in_style("narrow-scores", "scores are stored in fp16 or bf16", any_call,
                    {.normalise_first = true, .narrow_scores = true});
}

std::vector<Fault> attention_faults() {
    Fault narrow_scores = narrow_attention();
    narrow_scores.fits = [fits = narrow_scores.fits](const kernels::Call& call, DType dtype) {
        return dtype != DType::Fp32 && fits(call, dtype);
    };
    std::vector<Fault> all = argument_faults();
    for (Fault& fault : host_faults()) all.push_back(std::move(fault));
    all.insert(all.end(),
               {
                   in_rows("head-lost", "the output of the rank's first head is zero", any_call,
                           [](const Row& row) {
                               if (row.head == 0) std::ranges::fill(row.out, 0);
                           }),
                   in_rows("hidden-row-nan", "a row that sees nothing gives NaN (pytorch#103963)", any_call,
                           [](const Row& row) {
                               if (std::ranges::all_of(row.out, [](float value) { return value == 0; })) {
                                   std::ranges::fill(row.out, NAN);
                               }
                           }),
                   in_style("padding-unmasked", "four zero keys of padding are not masked", any_call, {.zero_keys = 4}),
                   in_style("narrow-accumulator", "the output is accumulated in fp16 or bf16", narrow_call,
                            {.narrow_accumulator = true}),
                   in_style("truncated-attention", "the output is rounded toward zero to fp16 or bf16", narrow_call,
                            {.truncated = true}),
                   narrow_scores,
                   in_style("one-pass-softmax", "all keys are taken as one tile", any_call, {}, true),
                   in_style("normalise-first", "probabilities are normalised, then rounded", any_call,
                            {.normalise_first = true}, true),
                   in_style("rounded-row-sum", "the row sum is of the rounded probabilities", any_call,
                            {.sum_rounded = true}, true),
               });
    return all;
}

Fault attention_model(const golden::Arithmetic& declared) {
    const bool eager = declared.scores != DType::Fp32;
    return in_style("", "", any_call,
                    {.normalise_first = eager,
                     .narrow_scores = eager,
                     .narrow_products = eager,
                     .cubic_exp = declared.fast_exp,
                     .fp8_probabilities = declared.probabilities == DType::Fp8E4M3,
                     .short_sums = declared.fp8_sums,
                     .narrow_parts = declared.partials ? 8 : 1});
}

std::vector<Fault> score_faults() {
    const Fits has_sinks = [](const Args& args, DType) { return args.sinks != nullptr; };
    return {
        where_it_matters("saturated-weights", "a maximum is left behind, and weights saturate (flash-attention#2716)",
                         {.saturated_weights = true}),
        in_style("sink-twice", "a row's sink is added by two of its splits (rocm-libraries#12227)", has_sinks,
                 {.sink_count = 2}),
        with_args("sink-ignored", "the sinks are left out", has_sinks, [](Args& args) { args.sinks = nullptr; }),
        in_style("alibi-local-heads", "ALiBi's slopes follow the heads' numbers within a shard (flashinfer#1606)",
                 [](const Args& args, DType) { return args.alibi_slopes != nullptr && args.heads > 1; },
                 {.local_slopes = true}),
        with_args(
            "chunk-as-window", "chunked attention is run as a sliding window",
            [](const Args& args, DType) { return args.chunk > 0 && args.left < 0; },
            [](Args& args) { args.left = std::exchange(args.chunk, 0) - 1; }),
    };
}

std::vector<Fault> lse_faults() {
    const Fits has_lse = [](const Args& args, DType) { return args.lse != nullptr; };
    return {
        in_rows(
            "lse-base-2", "the log-sum-exp is left in base 2",
            [](const Args& args, DType) { return args.lse != nullptr && args.lse_gain == 1; },
            [](const Row& row) { row.lse *= std::numbers::log2e_v<float>; }),
        in_rows("lse-empty-zero", "a row that sees nothing has a log-sum-exp of 0", has_lse,
                [](const Row& row) {
                    if (std::isinf(row.lse)) row.lse = 0;
                }),
    };
}

}  // namespace rankcheck
