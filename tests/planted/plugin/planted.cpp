// A CPU plugin that is right until RANKCHECK_PLANTED=MISTAKE or MISTAKE@RANK says otherwise. It has ulysses_exchange,
// and quant_allreduce in fp32 of plain values or of int4 codes. With "describe" it prints each problem as JSON.
#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

#include "rankcheck/plugin.h"

namespace {

const std::string kPlanted = std::getenv("RANKCHECK_PLANTED") != nullptr ? std::getenv("RANKCHECK_PLANTED") : "";

int live_descriptors = 0;

bool planted(const std::string& mistake) {
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return kPlanted == mistake || kPlanted == mistake + "@" + std::to_string(rank);
}

int status_of(const rankcheck_problem& problem, const std::string& call) {
    if (planted(call + "-throws")) throw std::runtime_error("thrown in " + call);
    if (planted(call + "-throws-int")) throw 7;
    if (planted(call + "-exits")) std::exit(0);
    if (planted(call + "-status")) return 2;
    if (planted(call + "-unsupported")) return rankcheck_answer(&problem, RANKCHECK_UNSUPPORTED, "not today");
    return planted(call + "-error") ? rankcheck_answer(&problem, RANKCHECK_ERROR, "it broke") : RANKCHECK_OK;
}

template <class Item, class Show>
std::string listed(const Item* items, int count, const Show& show) {
    std::string text;
    for (int i = 0; i < count; ++i) text += (i > 0 ? "," : "") + show(items[i]);
    return text;
}

std::string numbers(const int64_t* values, int count) {
    return "[" + listed(values, count, [](int64_t value) { return std::to_string(value); }) + "]";
}

std::string value_json(const rankcheck_value& value) {
    const std::string key = *value.key != '\0' ? "\"" + std::string(value.key) + "\":" : "";
    switch (value.kind) {
        case RANKCHECK_FLAG: return key + (value.integer != 0 ? "true" : "false");
        case RANKCHECK_INTEGER: return key + std::to_string(value.integer);
        case RANKCHECK_REAL: return key + std::to_string(value.real);
        case RANKCHECK_TEXT: return key + "\"" + value.text + "\"";
        case RANKCHECK_LIST: return key + "[" + listed(value.items, value.count, value_json) + "]";
        default: return key + "{" + listed(value.items, value.count, value_json) + "}";
    }
}

std::string tensor_json(const rankcheck_tensor& tensor) {
    return "[\"" + std::string(tensor.name) + "\"," + std::to_string(tensor.dtype) + "," +
           numbers(tensor.shape, tensor.ndim) + "," +
           (tensor.strides != nullptr ? numbers(tensor.strides, tensor.ndim) : "null") + "," +
           std::to_string(tensor.bytes) + "]";
}

void describe(const rankcheck_problem& problem) {
    std::printf(R"({"name":"%s","keys":%s,"inputs":[%s],"outputs":[%s],"rows":%s,"place":[%d,%d,%d,%d]})"
                "\n",
                problem.case_name, value_json(*problem.keys).c_str(),
                listed(problem.inputs, problem.input_count, tensor_json).c_str(),
                listed(problem.outputs, problem.output_count, tensor_json).c_str(),
                numbers(problem.rows, problem.ranks).c_str(), problem.rank, problem.ranks, problem.backend,
                problem.device);
    std::fflush(stdout);
}

MPI_Comm group_of(const rankcheck_problem& problem) {
    return *static_cast<const MPI_Comm*>(problem.mpi_comm);
}

// Each token goes out and comes back as a message of its own.
void exchange(const rankcheck_problem& problem, const char* x, char* out, char* back) {
    const int64_t heads = problem.inputs[0].shape[1];
    const int64_t head_bytes = problem.inputs[0].shape[2] * (problem.dtype == RANKCHECK_FP32 ? 4 : 2);
    const auto start = [&](int rank) {
        return (rank * (heads / problem.ranks) + std::min<int64_t>(rank, heads % problem.ranks)) * head_bytes;
    };
    const auto bytes = [&](int rank) { return static_cast<int>(start(rank + 1) - start(rank)); };
    for (const bool outward : {true, false}) {
        std::vector<MPI_Request> requests;
        const auto move = [&](bool send, const char* source, char* target, int count, int peer) {
            MPI_Request* request = &requests.emplace_back();
            send ? MPI_Isend(source, count, MPI_BYTE, peer, 0, group_of(problem), request)
                 : MPI_Irecv(target, count, MPI_BYTE, peer, 0, group_of(problem), request);
        };
        char* gathered = out;
        for (int peer = 0; peer < problem.ranks; ++peer) {
            for (int64_t token = 0; token < problem.rows[problem.rank]; ++token) {
                const int64_t at = token * heads * head_bytes + start(peer);
                move(outward, x + at, back + at, bytes(peer), peer);
            }
            for (int64_t token = 0; token < problem.rows[peer]; ++token, gathered += bytes(problem.rank)) {
                move(!outward, gathered, gathered, bytes(problem.rank), peer);
            }
        }
        MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
    }
    if (planted("wrong-return")) back[0] ^= 1;
}

// As the header lays 4-bit codes out.
void decode_int4(const rankcheck_problem& problem, const unsigned char* codes, const float* scales, float* values) {
    const int64_t hidden = problem.inputs[0].shape[1];
    const int64_t group = rankcheck_integer(problem.keys, "group", 0);
    for (int64_t row = 0; row < problem.inputs[0].shape[0]; ++row) {
        for (int64_t first = 0; first < hidden; first += group, ++scales) {
            const int64_t length = std::min(group, hidden - first);
            for (int64_t i = 0; i < length; ++i) {
                *values++ = static_cast<float>(((codes[i / 2] >> i % 2 * 4 & 15) ^ 8) - 8) * *scales;
            }
            codes += (length + 1) / 2;
        }
    }
}

void all_reduce(const rankcheck_problem& problem, const void* const* inputs, float* own, float* out) {
    const int count = static_cast<int>(problem.outputs[0].bytes / 4);
    if (problem.input_count == 2) {
        decode_int4(problem, static_cast<const unsigned char*>(inputs[0]), static_cast<const float*>(inputs[1]), own);
    } else if (!planted("unwritten-workspace")) {
        std::copy_n(static_cast<const float*>(inputs[0]), count, own);
    }
    if (planted("no-share")) std::fill_n(own, count, 0);
    MPI_Allreduce(MPI_IN_PLACE, own, count, MPI_FLOAT, MPI_SUM, group_of(problem));
    std::copy_n(own, planted("unwritten") ? count - 1 : count, out);
    if (planted("wrong")) out[count / 2] += 0.01F;
    if (planted("overrun")) out[count] = 0;
    if (planted("workspace-overrun")) own[count] = 0;
    if (planted("changed-input")) *static_cast<char*>(const_cast<void*>(inputs[0])) ^= 1;
}

int create(const rankcheck_problem* problem, void** descriptor) {
    if (live_descriptors != 0) return rankcheck_answer(problem, RANKCHECK_ERROR, "the last case was not destroyed");
    if (planted("describe")) describe(*problem);
    const int dtype = problem->inputs[0].dtype;
    const bool sums = std::string(problem->op) == "quant_allreduce" && problem->dtype == RANKCHECK_FP32 &&
                      (dtype == RANKCHECK_INT4 || std::string(rankcheck_text(problem->keys, "format", "")) == "none");
    if (!sums && problem->output_count != 2) return RANKCHECK_UNSUPPORTED;
    const int status = status_of(*problem, "create");
    if (status == RANKCHECK_OK) ++live_descriptors;
    *descriptor = const_cast<rankcheck_problem*>(problem);
    return status;
}

int workspace(void* descriptor, size_t* bytes) {
    const auto& problem = *static_cast<const rankcheck_problem*>(descriptor);
    *bytes = planted("absurd-workspace") ? SIZE_MAX
             : planted("huge-workspace") ? size_t{1} << 45
                                         : problem.outputs[0].bytes;
    return status_of(problem, "workspace");
}

int run(void* descriptor, void* scratch, void* const* outputs, const void* const* inputs, void* /*stream*/) {
    const auto& problem = *static_cast<const rankcheck_problem*>(descriptor);
    if (problem.output_count == 2) {
        exchange(problem, static_cast<const char*>(inputs[0]), static_cast<char*>(outputs[0]),
                 static_cast<char*>(outputs[1]));
    } else {
        all_reduce(problem, inputs, static_cast<float*>(scratch), static_cast<float*>(outputs[0]));
    }
    return status_of(problem, "run");
}

int destroy(void* descriptor) {
    --live_descriptors;
    return status_of(*static_cast<const rankcheck_problem*>(descriptor), "destroy");
}

}  // namespace

const rankcheck_plugin rankcheck_entry = {.version = RANKCHECK_PLUGIN_VERSION + (kPlanted == "version" ? 1 : 0),
                                          .backends = kPlanted == "cuda-only" ? RANKCHECK_CUDA : RANKCHECK_CPU,
                                          .name = "planted",
                                          .create = create,
                                          .workspace = workspace,
                                          .run = kPlanted == "no-run" ? nullptr : run,
                                          .destroy = destroy};
