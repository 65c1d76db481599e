#include "ops/allreduce_steps.h"

#include "ops/wire.h"

namespace rankcheck {

using kernels::Groups;
using kernels::SumArgs;

Groups AllReduceShape::chunk(int rank) const {
    const Range range = even_part(groups.count, ranks, rank);
    Groups part = groups;
    part.first = range.begin;
    part.count = range.size();
    return part;
}

namespace {

using Specs = std::vector<BufferSpec>;

BufferSpec floats(const std::string& name, const Groups& groups) {
    return {name, groups.elements() * size_of(DType::Fp32)};
}

// The values of a chunk, in a buffer that holds those of all groups.
std::byte* values_of(Execution& execution, std::string_view buffer, DType dtype, const Groups& chunk) {
    return execution.buffer(buffer) + chunk.layout.first_element(chunk.first) * size_of(dtype);
}

void gather_and_sum(const AllReduceShape& shape, Execution& execution, const Wire& own) {
    const Wire all(execution, "gathered");
    execution.transport().all_gather(own.codes, all.codes, shape.groups.code_bytes());
    execution.transport().all_gather(own.scales, all.scales, shape.groups.scale_bytes());
    execution.launch("sum", all.sum(shape.groups, shape.ranks, shape.dtype, execution.buffer("out")));
}

void run_plain(const AllReduceShape& shape, Execution& execution) {
    const auto convert = [&](const char* stage, DType from, const char* source, DType to, const char* target) {
        execution.launch(stage, SumArgs{.groups = shape.groups,
                                        .addend_dtype = from,
                                        .addend = execution.buffer(source),
                                        .dtype = to,
                                        .out = execution.buffer(target)});
    };
    convert("widen", shape.dtype, "x", DType::Fp32, "wide");
    execution.transport().all_reduce(execution.buffer("wide"), execution.buffer("sum"), shape.groups.elements());
    convert("narrow", DType::Fp32, "sum", shape.dtype, "out");
}

void run_one_shot(const AllReduceShape& shape, Execution& execution) {
    const Wire own(execution, "own");
    execution.launch("quantize", own.quantize(shape.groups, shape.dtype, execution.buffer("x")));
    gather_and_sum(shape, execution, own);
}

void run_two_shot(const AllReduceShape& shape, Execution& execution) {
    const int rank = execution.transport().rank();
    const Groups mine = shape.chunk(rank);
    const Wire own(execution, "own");
    const Wire parts(execution, "parts");
    const Wire result(execution, "result");
    execution.launch("quantize", own.quantize(shape.groups, shape.dtype, execution.buffer("x")));

    Messages scatter;
    Messages gather;
    for (int peer = 0; peer < shape.ranks; ++peer) {
        const Groups theirs = shape.chunk(peer);
        own.at(theirs).send(scatter, peer, theirs);
        parts.part(mine, peer).receive(scatter, peer, mine);
        if (peer == rank) continue;
        result.at(mine).send(gather, peer, mine);
        result.at(theirs).receive(gather, peer, theirs);
    }
    execution.transport().exchange(scatter);
    if (mine.count > 0) {
        execution.launch("sum", parts.sum(mine, shape.ranks, DType::Fp32, execution.buffer("partial")));
        execution.launch("requantize", result.at(mine).quantize(mine, DType::Fp32, execution.buffer("partial")));
    }
    execution.transport().exchange(gather);
    execution.launch("decode", result.sum(shape.groups, 1, shape.dtype, execution.buffer("out")));
}

// A rank meets each chunk once, so each has its own place in "sent", "received" and "partial".
void run_ring(const AllReduceShape& shape, Execution& execution) {
    const int ranks = shape.ranks;
    const int rank = execution.transport().rank();
    const auto behind = [&](int places) { return shape.chunk((rank + 2 * ranks - places) % ranks); };
    const auto pass_on = [&](const Wire& from, const Wire& to, int places) {
        Messages messages;
        from.at(behind(places)).send(messages, (rank + 1) % ranks, behind(places));
        to.at(behind(places + 1)).receive(messages, (rank + ranks - 1) % ranks, behind(places + 1));
        execution.transport().exchange(messages);
    };
    const Wire sent(execution, "sent");
    const Wire received(execution, "received");
    const Wire result(execution, "result");
    for (int hop = 1; hop <= ranks; ++hop) {
        if (const Groups chunk = behind(hop); chunk.count > 0) {
            std::byte* partial = values_of(execution, "partial", DType::Fp32, chunk);
            SumArgs sum = received.at(chunk).sum(chunk, hop == 1 ? 0 : 1, DType::Fp32, partial);
            sum.addend_dtype = shape.dtype;
            sum.addend = values_of(execution, "x", shape.dtype, chunk);
            execution.launch("sum", sum);
            execution.launch("quantize",
                             (hop == ranks ? result : sent).at(chunk).quantize(chunk, DType::Fp32, partial));
        }
        if (hop < ranks) pass_on(sent, received, hop);
    }
    for (int hop = 0; hop + 1 < ranks; ++hop) pass_on(result, result, hop);
    execution.launch("decode", result.sum(shape.groups, 1, shape.dtype, execution.buffer("out")));
}

}  // namespace

const AllReduceSteps kPlainSteps = {
    [](const AllReduceShape& shape, int) {
        return Specs{floats("wide", shape.groups), floats("sum", shape.groups)};
    },
    run_plain,
};

const AllReduceSteps kPrequantizedSteps = {
    [](const AllReduceShape& shape, int) {
        Specs specs;
        Wire::reserve(specs, "gathered", shape.groups, shape.ranks);
        return specs;
    },
    [](const AllReduceShape& shape, Execution& execution) {
        gather_and_sum(shape, execution, Wire(execution.buffer("x"), execution.buffer("scales")));
    },
};

const AllReduceSteps kOneShotSteps = {
    [](const AllReduceShape& shape, int rank) {
        Specs specs = kPrequantizedSteps.workspace(shape, rank);
        Wire::reserve(specs, "own", shape.groups);
        return specs;
    },
    run_one_shot,
};

const AllReduceSteps kTwoShotSteps = {
    [](const AllReduceShape& shape, int rank) {
        Specs specs{floats("partial", shape.chunk(rank))};
        for (const char* name : {"own", "result"}) Wire::reserve(specs, name, shape.groups);
        Wire::reserve(specs, "parts", shape.chunk(rank), shape.ranks);
        return specs;
    },
    run_two_shot,
};

const AllReduceSteps kRingSteps = {
    [](const AllReduceShape& shape, int) {
        Specs specs{floats("partial", shape.groups)};
        for (const char* name : {"sent", "received", "result"}) Wire::reserve(specs, name, shape.groups);
        return specs;
    },
    run_ring,
};

}  // namespace rankcheck
