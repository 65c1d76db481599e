// The kernels of `burn` that sweep over memory: the pattern test, and the filling and checking of a GEMM's matrices.
#include "kernels/burn.h"
#include "kernels/cuda/common.cuh"
#include "kernels/launch.h"

namespace rankcheck::kernels::cuda {
namespace {

constexpr int kSweepThreads = 256;
constexpr int kWordsPerBlock = 64 * kSweepThreads;
constexpr int kCheckedRows = 64;  // by one block

__global__ void burn_memory_kernel(MemoryArgs args) {
    const int64_t begin = int64_t{blockIdx.x} * kWordsPerBlock;
    const int64_t end = std::min(args.count, begin + kWordsPerBlock);
    for (int64_t i = begin + threadIdx.x; i < end; i += kSweepThreads) {
        const uint64_t word = args.first_word + i;
        if (const uint64_t flips = args.checks ? args.words[i] ^ args.before.at(word) : 0) {
            const Counter place = atomicAdd(&args.tally->errors.wrong, Counter{1});
            atomicOr(&args.tally->errors.bits, Counter{flips});
            if (place < MemoryTally::kListed) {
                args.tally->words[place] = word;
                args.tally->flips[place] = flips;
            }
        }
        if (args.writes) args.words[i] = args.after.at(word);
    }
}

__global__ void burn_gather_kernel(GatherRowsArgs args) {
    const uint64_t* source = args.distinct + int64_t{args.choices[blockIdx.x]} * args.row_words;
    for (int i = static_cast<int>(threadIdx.x); i < args.row_words; i += kWarp) {
        args.out[int64_t{blockIdx.x} * args.row_words + i] = source[i];
    }
}

// Each thread checks 16 bytes in each of the block's rows.
template <class Word>
__global__ void burn_gemm_check_kernel(GemmCheckArgs args) {
    constexpr int kEach = kVectorBytes / sizeof(Word);
    struct alignas(kVectorBytes) Words {
        Word at[kEach];
    };
    const int across = args.side / kEach;
    const auto thread = static_cast<int>(thread_in_grid());
    const int first_row = thread / across * kCheckedRows;
    if (first_row >= args.side) return;
    int choices[kEach];
    for (int i = 0; i < kEach; ++i) choices[i] = args.a_choices[thread % across * kEach + i];
    ErrorTally own{};
#pragma unroll 4
    for (int row = first_row; row < first_row + kCheckedRows; ++row) {
        const Words actual = as<Words>(args.out)[int64_t{row} * across + thread % across];
        const uint64_t* answers = args.answers + int64_t{args.b_choices[row]} * kDistinctRows;
        for (int i = 0; i < kEach; ++i) {
            const Word flips =
                wrong_bits(actual.at[i], static_cast<Word>(answers[choices[i]]), args.result != DType::Int32);
            own.wrong += flips != 0 ? 1 : 0;
            own.bits |= flips;
        }
    }
    if (own.wrong == 0) return;
    atomicAdd(&args.tally->wrong, own.wrong);
    atomicOr(&args.tally->bits, own.bits);
}

}  // namespace

std::string_view queue_burn_memory(const MemoryArgs& args, void* stream) {
    const auto blocks = static_cast<unsigned>((args.count + kWordsPerBlock - 1) / kWordsPerBlock);
    launch("burn_memory", burn_memory_kernel, blocks, kSweepThreads, 0, stream, args);
    return "burn_memory";
}

std::string_view queue_burn_gather(const GatherRowsArgs& args, void* stream) {
    launch("burn_gather", burn_gather_kernel, args.rows, kWarp, 0, stream, args);
    return "burn_gather";
}

std::string_view queue_burn_gemm_check(const GemmCheckArgs& args, void* stream) {
    const int64_t threads = args.side * size_of(args.result) / kVectorBytes * (args.side / kCheckedRows);
    launch("burn_gemm_check",
           args.result == DType::Fp64 ? burn_gemm_check_kernel<uint64_t> : burn_gemm_check_kernel<uint32_t>,
           blocks_for(threads, kSweepThreads), kSweepThreads, 0, stream, args);
    return "burn_gemm_check";
}

const Registration kBurnMemoryKernel("cuda", queue_burn_memory);
const Registration kBurnGatherKernel("cuda", queue_burn_gather);
const Registration kBurnGemmCheckKernel("cuda", queue_burn_gemm_check);

}  // namespace rankcheck::kernels::cuda
