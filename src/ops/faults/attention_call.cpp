#include "ops/faults/attention_call.h"

#include "core/parallel.h"

namespace rankcheck {

void edit_rows(const Rig& rig, const kernels::AttentionArgs& args,
               const std::function<void(const AttentionValues&, const OutputRow&)>& change) {
    AttentionValues values(rig.memory(), args);
    parallel_for(args.rows(), [&](int64_t row) {
        const Shape at = coordinates({args.batch, args.q_len, args.heads}, row);
        float unwanted = 0;
        change(values,
               OutputRow{static_cast<int>(at[0]), static_cast<int>(at[1]), static_cast<int>(at[2]),
                         std::span(values.out).subspan(args.out_strides.at(at[0], at[1], at[2]), args.value_dim()),
                         args.lse != nullptr ? values.lse[args.lse_strides.at(at[0], at[1], at[2])] : unwanted});
    });
    rig.memory().write(args.out, pack(args.out_dtype(), values.out));
    if (args.lse != nullptr) rig.memory().write(reinterpret_cast<std::byte*>(args.lse), pack(DType::Fp32, values.lse));
}

Fault in_style(const char* name, const char* summary, AttentionFits fits, AttentionStyle style, bool harmless) {
    const auto run = [style](Rig& rig, const kernels::AttentionArgs& args) {
        edit_rows(rig, args, [&](const AttentionValues& in, const OutputRow& row) {
            row.lse = attend_in_style(style, in, row.batch, row.query, row.head, row.out);
        });
    };
    return kernel_fault<kernels::AttentionArgs>(name, summary, fits, run, harmless);
}

Fault with_args(const char* name, const char* summary, AttentionFits fits, void (*change)(kernels::AttentionArgs&)) {
    return kernel_fault<kernels::AttentionArgs>(name, summary, fits, [change](Rig& rig, kernels::AttentionArgs args) {
        change(args);
        rig.launch(args);
    });
}

}  // namespace rankcheck
