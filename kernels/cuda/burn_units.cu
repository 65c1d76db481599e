// Runs the tiles of one arithmetic unit on every SM, and checks each result there.
#include "kernels/burn.h"
#include "kernels/cuda/common.cuh"
#include "kernels/launch.h"

namespace rankcheck::kernels::cuda {
namespace {

// An SM has four partitions, each with its own units. These warps give each of them two.
constexpr int kUnitThreads = 256;
constexpr int kUnitWarps = kUnitThreads / kWarp;
constexpr int kBlocksPerSm = 3;

// A lane has the results that mma gives it: two neighbours in each of two rows.
__device__ int result_of_lane(int lane, int i) {
    return (lane / 4 + i / 2 * 8) * UnitTile::kColumns + lane % 4 * 2 + i % 2;
}

template <Unit kUnit>
__device__ uint64_t fma_of_tile(const UnitTile& tile, int result) {
    const int row = result / UnitTile::kColumns;
    const int column = result % UnitTile::kColumns;
    if constexpr (kUnit == Unit::Fp32) {
        const int k = (row + column) % UnitTile::kWords;
        return __float_as_uint(__fmaf_rn(__uint_as_float(tile.a[row][k]), __uint_as_float(tile.b[column][k]),
                                         __uint_as_float(static_cast<uint32_t>(tile.c[result]))));
    } else {
        const int k = (row + column) % (UnitTile::kWords / 2);
        return __double_as_longlong(__fma_rn(reinterpret_cast<const double*>(tile.a[row])[k],
                                             reinterpret_cast<const double*>(tile.b[column])[k],
                                             __longlong_as_double(static_cast<int64_t>(tile.c[result]))));
    }
}

template <Unit kUnit>
__device__ void compute_tile(const UnitTile& tile, int index, int lane, uint64_t (&results)[4]) {
    if constexpr (is_fma(kUnit)) {
        for (int i = 0; i < 4; ++i) results[i] = fma_of_tile<kUnit>(tile, result_of_lane(lane, i));
    } else {
        // Counted in bytes, the fragments of all these instructions have one layout.
        const int row = lane / 4;
        const int word = lane % 4;
        const uint32_t a[4] = {tile.a[row][word], tile.a[row + 8][word], tile.a[row][word + 4],
                               tile.a[row + 8][word + 4]};
        const uint32_t b[2] = {tile.b[row][word], tile.b[row][word + 4]};
        uint32_t c[4];
        for (int i = 0; i < 4; ++i) c[i] = static_cast<uint32_t>(tile.c[result_of_lane(lane, i)]);
        if constexpr (kUnit == Unit::MmaTf32) mma_bits<DType::Fp32>(c, a, b);
        if constexpr (kUnit == Unit::MmaBf16) mma_bits<DType::Bf16>(c, a, b);
        if constexpr (kUnit == Unit::MmaFp16) mma_bits<DType::Fp16>(c, a, b);
        if constexpr (kUnit == Unit::MmaInt8) mma_bits<DType::Int8>(c, a, b);
        if constexpr (kUnit == Unit::MmaFp8) {
            input_of_tile(kUnit, DType::Fp8E4M3, index) == DType::Fp8E4M3 ? mma_bits<DType::Fp8E4M3>(c, a, b)
                                                                          : mma_bits<DType::Fp8E5M2>(c, a, b);
        }
        for (int i = 0; i < 4; ++i) results[i] = c[i];
    }
}

// How many SMs were claimed before this block's, or -1 if the block has nothing to do.
__device__ int claim_sm(const UnitArgs& args) {
    int& claim = *reinterpret_cast<int*>(shared_memory());
    if (threadIdx.x == 0) {
        const unsigned sm = sm_id() % kMostSms;
        const bool first = atomicAdd(&args.tally->visits[sm], Counter{1}) == 0;
        claim = first ? static_cast<int>(atomicAdd(&args.tally->claims, Counter{1})) : -1;
        if (args.expected == nullptr && claim >= kWitnesses) claim = -1;
        if (args.expected == nullptr && claim >= 0) args.tally->witness_sms[claim] = sm;
    }
    __syncthreads();
    return claim;
}

template <Unit kUnit>
__global__ void __launch_bounds__(kUnitThreads) burn_unit_kernel(UnitArgs args) {
    if (kUnit == Unit::MmaFp8 && !has_fp8_mma()) {
        args.tally->not_built = 1;
        return;
    }
    const int claim = claim_sm(args);
    if (claim < 0) return;
    const int lane = static_cast<int>(threadIdx.x) % kWarp;
    for (int pass = 0; pass < args.passes; ++pass) {
        for (int turn = static_cast<int>(threadIdx.x) / kWarp; turn < args.count; turn += kUnitWarps) {
            // A tile moves to another warp in each pass, and so to each partition in turn.
            const int index = (turn + pass + claim) % args.count;
            uint64_t results[4];
            compute_tile<kUnit>(args.tiles[index], index, lane, results);
            for (int i = 0; i < 4; ++i) {
                const int at = index * UnitTile::kResults + result_of_lane(lane, i);
                if (args.expected == nullptr) {
                    args.witnessed[claim * args.count * UnitTile::kResults + at] = results[i];
                } else if (results[i] != args.expected[at]) {
                    // A block that was preempted may have moved, so the SM is read again.
                    ErrorTally& errors = args.tally->errors[sm_id() % kMostSms];
                    atomicAdd(&errors.wrong, Counter{1});
                    atomicOr(&errors.bits, Counter{results[i] ^ args.expected[at]});
                }
            }
        }
    }
}

}  // namespace

std::string_view queue_burn_unit(const UnitArgs& args, void* stream) {
    constexpr void (*kKernels[])(UnitArgs) = {burn_unit_kernel<Unit::Fp64>,    burn_unit_kernel<Unit::Fp32>,
                                              burn_unit_kernel<Unit::MmaTf32>, burn_unit_kernel<Unit::MmaBf16>,
                                              burn_unit_kernel<Unit::MmaFp16>, burn_unit_kernel<Unit::MmaFp8>,
                                              burn_unit_kernel<Unit::MmaInt8>};
    launch("burn_unit", kKernels[static_cast<int>(args.unit)], kBlocksPerSm * args.sms, kUnitThreads, sizeof(int),
           stream, args);
    return "burn_unit";
}

const Registration kBurnUnitKernel("cuda", queue_burn_unit);

}  // namespace rankcheck::kernels::cuda
