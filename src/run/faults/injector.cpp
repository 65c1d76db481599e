#include "run/faults/injector.h"

#include <algorithm>
#include <charconv>

#include "core/error.h"

namespace rankcheck {
namespace {

// Consecutive values that a call reads, and that reach the output.
struct FirstRead {
    DType dtype;

    Region operator()(const kernels::CopyArgs& args) const { return {args.source, dtype, args.run / size_of(dtype)}; }
    Region operator()(const kernels::QuantizeArgs& args) const { return {args.x, args.dtype, args.groups.elements()}; }
    Region operator()(const kernels::SumArgs& args) const {
        return args.addend != nullptr ? Region{args.addend, args.addend_dtype, args.groups.elements()}
                                      : Region{args.codes, DType::Uint8, args.groups.code_bytes()};
    }
    // The last query sees the last key under every causal mask and window.
    Region operator()(const kernels::AttentionArgs& args) const {
        return {args.v + args.v_strides.at(0, args.kv_len - 1, 0) * size_of(dtype), dtype, args.head_dim};
    }
    Region operator()(const kernels::CdistArgs& args) const {
        return {args.x1.data, dtype, args.x1.column_stride == 1 ? args.dim : 1};
    }
};

}  // namespace

std::string Injection::text() const {
    return fault->name + "@" + (rank == kEveryRank ? "all" : std::to_string(rank));
}

Injection parse_injection(const std::string& text, int job_ranks) {
    const size_t at = text.find('@');
    const std::string name = replace_all(lowercase(text.substr(0, at)), "_", "-");
    const auto fault =
        std::find_if(faults().begin(), faults().end(), [&](const Fault& each) { return each.name == name; });
    if (fault == faults().end()) {
        Names names;
        for (const Fault& each : faults()) names.push_back(each.name);
        bad_input("--inject: unknown fault '{}'; {}", printable(name), suggest(name, names));
    }
    const std::string where = at == std::string::npos ? "0" : text.substr(at + 1);
    if (where == "all") return {&*fault, Injection::kEveryRank};
    int rank = 0;
    const auto [end, error] = std::from_chars(where.data(), where.data() + where.size(), rank);
    if (error != std::errc() || end != where.data() + where.size() || rank < 0 || rank >= job_ranks) {
        bad_input("--inject {}: the rank must be 0 to {}, or all", printable(text), job_ranks - 1);
    }
    return {&*fault, rank};
}

void Injector::before_run() const {
    if (fault_.fatal != nullptr) fault_.fatal();
}

void Injector::contribute(const Region& region) {
    if (!fault_.on_contribution || applied_ || region.count == 0) return;
    fault_.on_contribution(rig_, region);
    applied_ = true;
}

std::string_view Injector::launch(const kernels::Call& call) {
    contribute(std::visit(FirstRead{rig_.dtype()}, call));
    if (fault_.fits && !(fault_.first_call_only && applied_) && fault_.fits(call, rig_.dtype())) {
        fault_.on_kernel(rig_, call);
        applied_ = true;
    } else {
        rig_.launch(call);
    }
    return rig_.take_kernel();
}

void Injector::before_transfer(const Messages& messages) {
    for (const Send& send : messages.sends) contribute({send.data, DType::Uint8, send.bytes});
}

void Injector::after_transfer(const Messages& messages) {
    if (fault_.on_arrival && !applied_) applied_ = fault_.on_arrival(rig_, messages.receives);
}

void Injector::after_run(const std::byte* out) {
    if (!fault_.on_output) return;
    const int64_t count = rig_.memory().bytes_from(out) / size_of(rig_.dtype());
    if (count == 0) return;
    fault_.on_output(rig_, {out, rig_.dtype(), count});
    applied_ = true;
}

}  // namespace rankcheck
