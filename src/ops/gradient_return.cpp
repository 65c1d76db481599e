#include "ops/gradient_return.h"

#include "kernels/parts.h"

namespace rankcheck {
namespace {

HeadExchange::Layout with_copies_apart(HeadExchange::Layout layout) {
    layout.dtype = DType::Fp32;
    layout.heads = 0;
    for (Range& own : layout.owned) {
        own = {layout.heads, layout.heads + own.size()};
        layout.heads = own.end;
    }
    return layout;
}

}  // namespace

GradientReturn::GradientReturn(const std::string& name, const HeadExchange::Layout& layout)
    : name_(name), dtype_(layout.dtype), copies_(layout.heads), exchange_(name, with_copies_apart(layout)) {
    for (const Range& own : layout.owned) {
        for (int64_t head = own.begin; head < own.end; ++head) ++copies_[head];
    }
}

void GradientReturn::reserve(std::vector<BufferSpec>& specs, const std::string& part, int64_t rows) const {
    exchange_.reserve_return(specs, part, rows);
    specs.push_back({parts_name(part), elements({rows, exchange_.token_bytes()})});
}

void GradientReturn::start(Execution& execution, const std::string& part, const float* sums,
                           const std::function<Range(int)>& rows_for, Messages& messages) const {
    exchange_.start_return(execution, part, reinterpret_cast<const std::byte*>(sums), rows_for, messages);
}

void GradientReturn::finish(Execution& execution, const std::string& part, int64_t rows, std::byte* shard) const {
    if (rows == 0) return;
    exchange_.finish_return(execution, part, rows, execution.buffer(parts_name(part)));
    const int64_t dim = exchange_.layout().head_dim;
    const float* source = execution.floats(parts_name(part));
    for (Range heads; heads.end < std::ssize(copies_);) {
        heads = {heads.end, heads.end + 1};
        const int copies = copies_[heads.begin];
        while (copies == 1 && heads.end < std::ssize(copies_) && copies_[heads.end] == 1) ++heads.end;
        execution.launch("add heads", kernels::AddArgs{.source = source,
                                                       .parts = copies,
                                                       .part_pitch = dim,
                                                       .source_pitch = exchange_.layout().heads * dim,
                                                       .dtype = dtype_,
                                                       .target = shard + heads.begin * dim * size_of(dtype_),
                                                       .target_pitch = std::ssize(copies_) * dim,
                                                       .rows = rows,
                                                       .columns = heads.size() * dim});
        source += copies * heads.size() * dim;
    }
}

}  // namespace rankcheck
