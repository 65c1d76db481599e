// Faults of kernels that read a paged cache.
#include <algorithm>

#include "ops/faults/attention_call.h"

namespace rankcheck {
namespace {

using kernels::AttentionArgs;

bool paged_call(const AttentionArgs& args, DType /*dtype*/) {
    return args.paged();
}

// The table's entries that are in use, for each request.
using PageLists = std::vector<std::span<int32_t>>;

// The real kernel, while the table on the device is changed.
Fault with_table(const char* name, const char* summary, AttentionFits fits,
                 void (*change)(const AttentionArgs&, const PageLists&)) {
    return kernel_fault<AttentionArgs>(name, summary, fits, [change](Rig& rig, const AttentionArgs& args) {
        const DeviceMemory& memory = rig.memory();
        const std::vector<int32_t> offsets = memory.integers(args.cu_seqlens_k, args.sequences + 1);
        const std::vector<int32_t> right =
            memory.integers(args.pages.table, int64_t{args.sequences} * args.pages.pitch);
        std::vector<int32_t> wrong = right;
        PageLists lists;
        for (int64_t i = 0; i < args.sequences; ++i) {
            lists.push_back(
                std::span(wrong).subspan(i * args.pages.pitch, ceil_div(offsets[i + 1] - offsets[i], args.pages.size)));
        }
        change(args, lists);
        const auto write = [&](const std::vector<int32_t>& table) {
            const auto bytes = std::as_bytes(std::span(table));
            rig.memory().write(reinterpret_cast<const std::byte*>(args.pages.table), {bytes.begin(), bytes.end()});
        };
        write(wrong);
        rig.launch(args);
        write(right);
    });
}

// The last page but one is full, and in sight under most windows.
void misplace_one_page(const AttentionArgs& /*args*/, const PageLists& lists) {
    const std::span<int32_t> longest = std::ranges::max(lists, {}, &std::span<int32_t>::size);
    if (longest.size() > 2) longest[longest.size() - 2] = longest[0];
}

void wrap_offsets(const AttentionArgs& args, const PageLists& lists) {
    for (const std::span<int32_t> list : lists) {
        for (int32_t& page : list) page = static_cast<int32_t>(page % ceil_div(int64_t{1} << 31, args.k_strides.batch));
    }
}

void swap_layout(AttentionArgs& args) {
    const int64_t kv_heads = args.heads / args.heads_per_kv;
    for (kernels::HeadStrides* strides : {&args.k_strides, &args.v_strides}) {
        const int64_t row = std::min(strides->token, strides->head);
        *strides = strides->token == row ? kernels::HeadStrides{strides->batch, kv_heads * row, row}
                                         : kernels::HeadStrides{strides->batch, row, args.pages.size * row};
    }
}

std::vector<Fault> scale_faults() {
    return {
        with_args(
            "k-scale-dropped", "k_scale is not applied (flashinfer#1023)",
            [](const AttentionArgs& args, DType) { return args.pages.k_scale != 1; },
            [](AttentionArgs& args) { args.pages.k_scale = 1; }),
        with_args(
            "v-scale-dropped", "v_scale is not applied (flashinfer#4979)",
            [](const AttentionArgs& args, DType) { return args.pages.v_scale != 1; },
            [](AttentionArgs& args) { args.pages.v_scale = 1; }),
        with_args(
            "scale-on-plain-cache", "a k_scale of 1/16 is applied to a cache that is not quantized (sglang#18396)",
            [](const AttentionArgs& args, DType) { return args.paged() && !kernels::is_fp8(args.pages.format); },
            [](AttentionArgs& args) { args.pages.k_scale = 0.0625; }),
        with_args(
            "fnuz-mixed-up", "codes are read with the other fp8 encoding's bias, and so doubled (vllm#45562)",
            [](const AttentionArgs& args, DType) { return kernels::is_fp8(args.pages.format); },
            [](AttentionArgs& args) {
                args.pages.k_scale *= 2;
                args.pages.v_scale *= 2;
            }),
    };
}

}  // namespace

std::vector<Fault> paged_faults() {
    Fault overflow = with_table("page-offset-overflow", "a page's offset wraps at 2^31 elements (vllm#1514)",
                                paged_call, wrap_offsets);
    overflow.rare = true;
    std::vector<Fault> all = scale_faults();
    all.insert(
        all.end(),
        {
            with_table(
                "wrong-page", "one entry of the longest request is read from its first page",
                [](const AttentionArgs& args, DType) { return args.paged() && args.pages.pitch > 3; },
                misplace_one_page),
            overflow,
            with_args(
                "cache-layout", "an NHD cache is read as HND, or the other way round",
                [](const AttentionArgs& args, DType) { return args.pages.size > 1 && args.heads > args.heads_per_kv; },
                swap_layout),
            in_style("last-page-empty", "a full last page is taken for an empty one", paged_call,
                     {.full_last_page_empty = true}),
            in_style("batch-variant", "a request is summed in another order among others than alone",
                     [](const AttentionArgs& args, DType) { return args.pages.batch_invariant && args.sequences > 1; },
                     {}),
        });
    return all;
}

}  // namespace rankcheck
