#include <mpi.h>
#include <nccl.h>

#include <stdexcept>

#include "tests/planted/scenario.h"

namespace rankcheck::planted {
namespace {

void accepted(ncclResult_t status) {
    if (status != ncclSuccess) {
        throw std::runtime_error(std::string(ncclGetErrorString(status)) + ": " + ncclGetLastError(nullptr));
    }
}

ncclComm_t connect_on(int device) {
    ok(cudaSetDevice(device));
    ncclUniqueId id;
    if (own_rank() == 0) accepted(ncclGetUniqueId(&id));
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
    ncclComm_t comm = nullptr;
    accepted(ncclCommInitRank(&comm, 2, id, own_rank()));
    return comm;
}

// Rank 0 holds 1, 2, 3, 4 and rank 1 ten times as much.
struct Pair {
    int rank = own_rank();
    int peer = 1 - rank;
    float unit = rank == 0 ? 1 : 10;
    ncclComm_t comm = connect_on(rank);
    cudaStream_t stream = new_stream();
    float* own = on_device({unit, 2 * unit, 3 * unit, 4 * unit});
    float* result = on_device({0, 0, 0, 0});

    void send(size_t count = 4, ncclDataType_t type = ncclFloat) const {
        accepted(ncclSend(own, count, type, peer, comm, stream));
    }
    void receive() const { accepted(ncclRecv(result, 4, ncclFloat, peer, comm, stream)); }
    void sum(ncclComm_t on, cudaStream_t in) const {
        accepted(ncclAllReduce(own, result, 4, ncclFloat, ncclSum, on, in));
    }
    void expect_first(const float* buffer, float value) const { expect(from_device(buffer, 1, stream)[0] == value); }
    void expect_swapped() const { expect_first(result, 11 - unit); }
};

void swap_in_group(const Pair& pair, size_t count, ncclDataType_t type) {
    accepted(ncclGroupStart());
    pair.send(count, type);
    pair.receive();
    accepted(ncclGroupEnd());
    pair.expect_swapped();
}

void ungrouped_swap(bool mistake) {
    const Pair pair;
    const bool sends_first = mistake || pair.rank == 0;
    if (sends_first) pair.send();
    pair.receive();
    if (!sends_first) pair.send();
    pair.expect_swapped();
}

void nested_groups(bool mistake) {
    const Pair pair;
    accepted(ncclGroupStart());
    accepted(ncclGroupStart());
    pair.send();
    accepted(ncclGroupEnd());
    pair.receive();
    accepted(ncclGroupEnd());
    if (mistake) accepted(ncclGroupEnd());
    pair.expect_swapped();
}

void peer_order(bool mistake) {
    const Pair pair;
    accepted(ncclGroupStart());
    for (const int i : {0, 1}) {
        accepted(ncclSend(pair.own + (mistake ? 1 - i : i), 1, ncclFloat, pair.peer, pair.comm, pair.stream));
        accepted(ncclRecv(pair.result + i, 1, ncclFloat, pair.peer, pair.comm, pair.stream));
    }
    accepted(ncclGroupEnd());
    pair.expect_swapped();
}

void send_to_self(bool mistake) {
    const Pair pair;
    if (!mistake) accepted(ncclGroupStart());
    accepted(ncclSend(pair.own, 4, ncclFloat, pair.rank, pair.comm, pair.stream));
    accepted(ncclRecv(pair.result, 4, ncclFloat, pair.rank, pair.comm, pair.stream));
    if (!mistake) accepted(ncclGroupEnd());
    pair.expect_first(pair.result, pair.unit);
}

void wait_in_group(bool mistake) {
    const Pair pair;
    accepted(ncclGroupStart());
    pair.sum(pair.comm, pair.stream);
    if (mistake) ok(cudaStreamSynchronize(pair.stream));
    accepted(ncclGroupEnd());
    pair.expect_first(pair.result, 11);
}

void skipped_collective(bool mistake) {
    const Pair pair;
    if (!mistake || pair.rank == 0) {
        accepted(ncclAllGather(pair.own, pair.result, 2, ncclFloat, pair.comm, pair.stream));
    }
    pair.sum(pair.comm, pair.stream);
    pair.expect_first(pair.result, 11);
}

void broadcast_from(const Pair& pair, int root) {
    accepted(ncclBroadcast(pair.own, pair.result, 4, ncclFloat, root, pair.comm, pair.stream));
    pair.expect_first(pair.result, 10);
}

void gather_into(const Pair& pair, const float* own, size_t count) {
    accepted(ncclAllGather(own, pair.own, count, ncclFloat, pair.comm, pair.stream));
    pair.expect_first(pair.own + 2, 30);
}

void gather_overlap(bool mistake) {
    const Pair pair;
    gather_into(pair, pair.own + (mistake ? 1 : 2 * pair.rank), 2);
}

void gather_too_long(bool mistake) {
    const Pair pair;
    gather_into(pair, mistake ? pair.result : pair.own + (pair.rank == 0 ? 0 : 2), mistake ? 3 : 2);
}

void reduce_overlap(bool mistake) {
    const Pair pair;
    accepted(ncclAllReduce(pair.own, pair.own + (mistake ? 1 : 0), 3, ncclFloat, ncclSum, pair.comm, pair.stream));
    pair.expect_first(pair.own, 11);
}

void scatter_overlap(bool mistake) {
    const Pair pair;
    float* target = pair.own + (mistake ? 1 : 2 * pair.rank);
    accepted(ncclReduceScatter(pair.own, target, 2, ncclFloat, ncclSum, pair.comm, pair.stream));
    pair.expect_first(target, pair.rank == 0 ? 11 : 33);
}

void host_buffer(bool mistake) {
    const Pair pair;
    const std::vector<float> host(4);
    accepted(
        ncclAllReduce(mistake ? host.data() : pair.own, pair.result, 4, ncclFloat, ncclSum, pair.comm, pair.stream));
    pair.expect_first(pair.result, 11);
}

// A group joins its streams, so waiting for one of them is enough.
void other_stream(bool mistake) {
    const Pair pair;
    accepted(ncclGroupStart());
    pair.sum(pair.comm, new_stream());
    if (!mistake) accepted(ncclBroadcast(pair.own + 3, pair.own + 3, 1, ncclFloat, 0, pair.comm, pair.stream));
    accepted(ncclGroupEnd());
    pair.expect_first(pair.result, 11);
}

void communicator_order(bool mistake) {
    const Pair pair;
    ncclComm_t second = connect_on(pair.rank);
    const bool reversed = mistake && pair.rank == 1;
    pair.sum(reversed ? second : pair.comm, new_stream());
    pair.sum(reversed ? pair.comm : second, pair.stream);
    pair.expect_first(pair.result, 11);
}

// A collective of no elements does nothing, so one rank may leave it out.
void zero_count(bool mistake) {
    const Pair pair;
    if (pair.rank == 0) {
        accepted(ncclAllReduce(pair.own, pair.own, mistake ? 1 : 0, ncclFloat, ncclSum, pair.comm, pair.stream));
    }
    pair.sum(pair.comm, pair.stream);
    pair.expect_first(pair.result, 11);
}

}  // namespace

Scenarios nccl_scenarios() {
    return {
        {"ungrouped-swap", ungrouped_swap},
        {"other-count", [](bool mistake) { swap_in_group(Pair(), mistake ? 3 : 4, ncclFloat); }},
        {"other-type", [](bool mistake) { swap_in_group(Pair(), 4, mistake ? ncclInt32 : ncclFloat); }},
        {"bad-type", [](bool mistake) { swap_in_group(Pair(), 4, mistake ? ncclNumTypes : ncclFloat); }},
        {"unmatched-group-end", nested_groups},
        {"peer-order", peer_order},
        {"send-to-self", send_to_self},
        {"wait-in-group", wait_in_group},
        {"skipped-collective", skipped_collective},
        {"other-root", [](bool mistake) { broadcast_from(Pair(), mistake ? own_rank() : 1); }},
        {"bad-root", [](bool mistake) { broadcast_from(Pair(), mistake ? 2 : 1); }},
        {"gather-overlap", gather_overlap},
        {"gather-too-long", gather_too_long},
        {"reduce-overlap", reduce_overlap},
        {"scatter-overlap", scatter_overlap},
        {"host-buffer", host_buffer},
        {"other-stream", other_stream},
        {"communicator-order", communicator_order},
        {"zero-count", zero_count},
        {"shared-gpu", [](bool mistake) { accepted(ncclCommDestroy(connect_on(mistake ? 0 : own_rank()))); }},
    };
}

}  // namespace rankcheck::planted
