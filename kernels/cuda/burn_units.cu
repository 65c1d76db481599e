// Runs the tiles of one arithmetic unit on every SM, and checks each result there.
#include "kernels/burn.h"
#include "kernels/cuda/common.cuh"
#include "kernels/launch.h"

namespace rankcheck::kernels::cuda {
namespace {

// An SM has four partitions, each with its own units. These warps give each of them four.
constexpr int kUnitThreads = 512;
constexpr int kUnitWarps = kUnitThreads / kWarp;
constexpr int kBlocksPerSm = 2;

// Loading a tile takes far longer than computing it, so a warp loads two, and computes them in turn so many times.
constexpr int kRepeats = 64;

// A lane has the results that mma gives it: two neighbours in each of two rows.
__device__ int result_of_lane(int lane, int i) {
    return (lane / 4 + i / 2 * 8) * UnitTile::kColumns + lane % 4 * 2 + i % 2;
}

// A lane's part of one tile, in registers.
template <Unit kUnit>
class HeldTile {
  public:
    using Word = std::conditional_t<kUnit == Unit::Fp64, uint64_t, uint32_t>;

    __device__ HeldTile(const UnitArgs& args, int index) : index_(index) {
        const UnitTile& tile = args.tiles[index];
        const int lane = static_cast<int>(threadIdx.x) % kWarp;
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            const int result = result_of_lane(lane, i);
            c_[i] = static_cast<Word>(tile.c[result]);
            expected_[i] = args.expected != nullptr ? static_cast<Word>(args.expected[place(i)]) : 0;
            if constexpr (is_fma(kUnit)) {
                const int row = result / UnitTile::kColumns;
                const int column = result % UnitTile::kColumns;
                const int k = (row + column) % (kUnit == Unit::Fp64 ? UnitTile::kWords / 2 : UnitTile::kWords);
                a_[i] = reinterpret_cast<const Word*>(tile.a[row])[k];
                b_[i] = reinterpret_cast<const Word*>(tile.b[column])[k];
            } else {
                // Counted in bytes, the fragments of all these instructions have one layout.
                a_[i] = tile.a[lane / 4 + i % 2 * 8][lane % 4 + i / 2 * 4];
                b_[i] = tile.b[lane / 4][lane % 4 + i % 2 * 4];
            }
        }
    }

    // Of a result among those of all the tiles.
    __device__ int place(int i) const {
        return index_ * UnitTile::kResults + result_of_lane(static_cast<int>(threadIdx.x) % kWarp, i);
    }

    // `zero` is mixed into an operand. The compiler cannot know its value, and so must compute each repeat anew.
    __device__ void compute(uint32_t zero, Word (&results)[4]) const {
#pragma unroll
        for (int i = 0; i < 4; ++i) results[i] = is_fma(kUnit) ? fused(a_[i] ^ zero, b_[i], c_[i]) : c_[i];
        if constexpr (!is_fma(kUnit)) {
            const uint32_t b[2] = {b_[0] ^ zero, b_[1] ^ zero};
            if constexpr (kUnit == Unit::MmaTf32) mma_bits<DType::Fp32>(results, a_, b);
            if constexpr (kUnit == Unit::MmaBf16) mma_bits<DType::Bf16>(results, a_, b);
            if constexpr (kUnit == Unit::MmaFp16) mma_bits<DType::Fp16>(results, a_, b);
            if constexpr (kUnit == Unit::MmaInt8) mma_bits<DType::Int8>(results, a_, b);
            if constexpr (kUnit == Unit::MmaFp8) {
                input_of_tile(kUnit, DType::Fp8E4M3, index_) == DType::Fp8E4M3
                    ? mma_bits<DType::Fp8E4M3>(results, a_, b)
                    : mma_bits<DType::Fp8E5M2>(results, a_, b);
            }
        }
    }

    __device__ void check(const Word (&results)[4], UnitTally& tally) const {
        Word flips = 0;
#pragma unroll
        for (int i = 0; i < 4; ++i) flips |= results[i] ^ expected_[i];
        if (flips == 0) return;
        Counter wrong = 0;
#pragma unroll
        for (int i = 0; i < 4; ++i) wrong += results[i] != expected_[i] ? 1 : 0;
        // A block that was preempted may have moved, so the SM is read again.
        ErrorTally& errors = tally.errors[sm_id() % kMostSms];
        atomicAdd(&errors.wrong, wrong);
        atomicOr(&errors.bits, Counter{flips});
    }

  private:
    __device__ static Word fused(Word a, Word b, Word c) {
        if constexpr (kUnit == Unit::Fp64) {
            const auto real = [](Word bits) { return __longlong_as_double(static_cast<int64_t>(bits)); };
            return __double_as_longlong(__fma_rn(real(a), real(b), real(c)));
        } else {
            return __float_as_uint(__fmaf_rn(__uint_as_float(a), __uint_as_float(b), __uint_as_float(c)));
        }
    }

    int index_;
    Word a_[4] = {};
    Word b_[4] = {};
    Word c_[4] = {};
    Word expected_[4] = {};
};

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
    for (int pass = 0; pass < args.passes; pass += kRepeats) {
        const int repeats = args.passes - pass < kRepeats ? args.passes - pass : kRepeats;
        for (int turn = static_cast<int>(threadIdx.x) / kWarp * 2; turn < args.count; turn += 2 * kUnitWarps) {
            // A tile moves to another warp each time that it is loaded, and so to each partition in turn.
            const int index = turn + 2 * (pass / kRepeats + claim);
            const HeldTile<kUnit> tiles[2] = {{args, index % args.count}, {args, (index + 1) % args.count}};
            typename HeldTile<kUnit>::Word results[2][4];
            for (int repeat = 0; repeat < repeats; ++repeat) {
                tiles[0].compute(args.zero * repeat, results[0]);
                tiles[1].compute(args.zero * repeat, results[1]);
                if (args.expected == nullptr) break;
                tiles[0].check(results[0], *args.tally);
                tiles[1].check(results[1], *args.tally);
            }
#pragma unroll
            for (int i = 0; args.expected == nullptr && i < 8; ++i) {
                args.witnessed[claim * args.count * UnitTile::kResults + tiles[i / 4].place(i % 4)] =
                    results[i / 4][i % 4];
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
