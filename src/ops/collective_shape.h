// What a collective moves, and which rank has which part of it.
#pragma once

#include "golden/allreduce.h"
#include "kernels/quantize.h"
#include "ops/codec.h"

namespace rankcheck {

struct CollectiveShape {
    enum class Kind { AllReduce, ReduceScatter, AllGather };

    Kind kind = Kind::AllReduce;
    DType dtype = DType::Fp32;
    int ranks = 1;
    int64_t rows = 1;  // of a rank's x, or of an all-gather's output
    int64_t hidden = 1;
    std::vector<Range> shares;  // each rank's rows, in a reduce-scatter or an all-gather
    Codec codec;
    golden::Algorithm algorithm = golden::Algorithm::OneShot;
    bool prequantized = false;
    bool mean = false;
    int64_t chunks = 0;  // that a transfer is cut into, or 0 for as many as suit the transport

    Range input_rows(int rank) const { return kind == Kind::AllGather ? shares[rank] : Range{0, rows}; }
    Range output_rows(int rank) const { return kind == Kind::ReduceScatter ? shares[rank] : Range{0, rows}; }
    bool quantizes() const { return !codec.is_plain() && !prequantized; }

    // Plain values have no codes, and their groups only cut up the work.
    kernels::Groups groups() const {
        const DType code = codec.is_plain() ? DType::Int8 : codec.format;
        const kernels::GroupLayout layout{hidden, std::min(codec.group, hidden), info(code).bits};
        return {layout, code, codec.scale_type, 0, rows * layout.per_row(), codec.rule};
    }

    // The groups of a rank's share. In an all-reduce, those that it sums in two-shot and finishes in a ring.
    kernels::Groups share(int rank) const {
        const kernels::Groups all = groups();
        const int64_t per_row = all.layout.per_row();
        const Range own = shares.empty() ? even_part(all.count, ranks, rank)
                                         : Range{shares[rank].begin * per_row, shares[rank].end * per_row};
        return all.part(own.begin, own.end);
    }
};

}  // namespace rankcheck
