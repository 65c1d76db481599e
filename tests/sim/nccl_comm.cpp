// The stand-in for NCCL's set-up and error calls.
#include "tests/sim/nccl_comm.h"

#include <array>
#include <cstring>
#include <vector>

#include "tests/sim/stream.h"
#include "tests/sim/violation.h"

namespace sim = rankcheck::sim;

namespace {

std::string last_nccl_error;

// The content of an ncclUniqueId: where the members of a communicator meet, in MPI_COMM_WORLD.
struct MeetingPoint {
    int root;
    int tag;
};

struct Member {
    int rank;
    int world_rank;
    cudaUUID_t gpu;
};

void receive_from(int source, int tag, void* data, size_t bytes) {
    MPI_Status status;
    const auto arrived = [&] {
        int flag = 0;
        MPI_Iprobe(source, tag, MPI_COMM_WORLD, &flag, &status);
        return flag != 0;
    };
    sim::wait_until(arrived, [] { return "ncclCommInitRank"; });
    MPI_Recv(data, static_cast<int>(bytes), MPI_BYTE, status.MPI_SOURCE, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

// The rank that made the id must be one of the members.
std::vector<Member> meet(MeetingPoint point, const Member& own, int size) {
    std::vector<Member> members(size);
    const size_t table_bytes = sizeof(Member) * size;
    if (own.world_rank != point.root) {
        MPI_Send(&own, sizeof own, MPI_BYTE, point.root, point.tag, MPI_COMM_WORLD);
        receive_from(point.root, point.tag, members.data(), table_bytes);
        return members;
    }
    members[own.rank] = own;
    for (int i = 1; i < size; ++i) {
        Member member{};
        receive_from(MPI_ANY_SOURCE, point.tag, &member, sizeof member);
        members.at(member.rank) = member;
    }
    for (const Member& member : members) {
        if (member.rank == own.rank) continue;
        MPI_Send(members.data(), static_cast<int>(table_bytes), MPI_BYTE, member.world_rank, point.tag, MPI_COMM_WORLD);
    }
    return members;
}

MPI_Comm connect(const std::vector<Member>& members, int tag) {
    std::vector<int> world_ranks;
    for (const Member& member : members) {
        for (int earlier = 0; earlier < member.rank; ++earlier) {
            if (std::memcmp(&members[earlier].gpu, &member.gpu, sizeof member.gpu) != 0) continue;
            throw sim::Violation("duplicate GPU detected: ranks {} and {} share one", earlier, member.rank);
        }
        world_ranks.push_back(member.world_rank);
    }
    MPI_Group world = MPI_GROUP_NULL;
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, static_cast<int>(world_ranks.size()), world_ranks.data(), &group);
    MPI_Comm_create_group(MPI_COMM_WORLD, group, tag + 1, &comm);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    return comm;
}

}  // namespace

ncclResult_t sim::nccl_call(ncclResult_t on_violation, const std::function<void()>& call) {
    try {
        call();
        return ncclSuccess;
    } catch (const Violation& violation) {
        last_nccl_error = violation.what();
        return on_violation;
    }
}

ncclResult_t ncclGetVersion(int* version) {
    *version = NCCL_VERSION_CODE;
    return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
    return result == ncclSuccess ? "no error" : result == ncclInvalidArgument ? "invalid argument" : "invalid usage";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) {
    return last_nccl_error.c_str();
}

// A fault in queued work shows as an error of the stream.
ncclResult_t ncclCommGetAsyncError(ncclComm_t /*comm*/, ncclResult_t* asyncError) {
    *asyncError = ncclSuccess;
    return ncclSuccess;
}

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
    static int next_tag = 20000;
    MeetingPoint point{0, next_tag += 2};
    MPI_Comm_rank(MPI_COMM_WORLD, &point.root);
    *uniqueId = {};
    std::memcpy(uniqueId->internal, &point, sizeof point);
    return ncclSuccess;
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank) {
    if (rank < 0 || rank >= nranks) return ncclInvalidArgument;
    return sim::nccl_call(ncclInvalidUsage, [&] {
        if (sim::open_groups() > 0) throw sim::Violation("ncclCommInitRank inside a group is not emulated");
        int device = 0;
        cudaDeviceProp properties{};
        cudaGetDevice(&device);
        cudaGetDeviceProperties(&properties, device);
        Member own{rank, 0, properties.uuid};
        MPI_Comm_rank(MPI_COMM_WORLD, &own.world_rank);
        MeetingPoint point{};
        std::memcpy(&point, commId.internal, sizeof point);
        MPI_Comm connected = connect(meet(point, own, nranks), point.tag);
        *comm = new ncclComm{connected, rank, nranks};
    });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
    return sim::nccl_call(ncclInvalidUsage, [&] {
        sim::wait_for_all_streams();
        MPI_Comm_free(&comm->mpi);
        delete comm;
    });
}
