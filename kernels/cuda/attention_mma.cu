// fp16 and bf16 prefill on tensor cores, in the manner of FlashAttention-2.
//
// A block takes 64 queries of one head, 16 to a warp, and walks the keys in sight 64 at a time. The next tile of K
// and V arrives by cp.async while this one is multiplied. Q, the scores and the output stay in registers. The
// tiles in shared memory are Q, and then K and V for each of two stages.
//
// In a 16x8 accumulator, lane l holds rows l / 4 and l / 4 + 8 (elements 0-1 and 2-3), columns 2 (l % 4) and the next.
#include "kernels/cuda/attention_tile.cuh"

namespace rankcheck::kernels::cuda {
namespace {

constexpr float kLn2 = 0.6931471805599453F;

// The part of the problem that a block works on.
struct Work {
    int batch;
    int head;
    int first_query;
    int queries;   // not positive where a short sequence has no such tile
    KeySpan keys;  // of its sequence
    int shift;

    __device__ int64_t position(int row) const { return int64_t{first_query} + shift + row; }
};

__host__ __device__ int query_tiles(const AttentionArgs& args) {
    return ((args.cu_seqlens != nullptr ? args.longest_sequence : args.q_len) - 1) / kTileRows + 1;
}

__device__ Work work_of_block(const AttentionArgs& args) {
    const int tiles = query_tiles(args);
    const int block = static_cast<int>(blockIdx.x);
    const int tile = tiles - 1 - block % tiles;  // the longest causal rows start first
    const Sequence sequence = sequence_at(args, block / tiles % args.sequences);
    const int head = block / tiles / args.sequences;
    const int left = sequence.queries.end - sequence.queries.begin - tile * kTileRows;
    return {head / args.heads,
            head % args.heads,
            left > 0 ? sequence.queries.end - left : 0,
            left < kTileRows ? left : kTileRows,
            sequence.keys,
            sequence.shift};
}

// One warp's 16 queries. kMasked is for a mask tensor, ALiBi or a soft cap, and keeps their cost out of the plain
// kernel.
template <class T, int kDim, bool kMasked>
class WarpRows {
  public:
    using Shared = Tile<T, kDim>;

    __device__ WarpRows(const AttentionArgs& args, const Work& work) : args_(args), work_(work) {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const bool exists = row(half) < work.queries;
            keys_[half] = exists ? visible_keys(args, work.keys, work.position(row(half))) : KeySpan{};
        }
#pragma unroll
        for (int step = 0; step < kDim / 16; ++step) {
            ldmatrix(q_[step], Shared(0).chunk(first_row() + lane() % 16, 2 * step + lane() / 16));
        }
    }

    __device__ void attend(const Shared& k, const Shared& v, int first_key) {
        float scores[kTileRows / 8][4] = {};
        multiply_keys(scores, k);
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            scale_and_mask(scores, half, first_key);
            exponentiate(scores, half);
        }
        multiply_values(scores, v);
    }

    // Stages the output in this warp's rows of the Q tile, so that it can be written 16 bytes at a time.
    __device__ void store() {
        const Shared staging(0);
        __syncwarp();  // a block that sees no key has met no barrier since it read Q
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const float sum = lanes_sum(sum_[half], 4);
            const float top = kMasked ? top_[half] : top_[half] * kLn2;
            if (lane() % 4 == 0 && row(half) < work_.queries) {
                write_lse(args_, work_.batch, work_.first_query + row(half), work_.head, top, sum);
            }
            const float inverse = sum == 0 ? 0 : 1 / row_divisor(args_, work_.head, top, sum);
            if (args_.fp32_out) {
                store_unrounded(half, inverse);
                continue;
            }
#pragma unroll
            for (int index = 0; index < Shared::kChunks; ++index) {
                const uint32_t pair =
                    pack_pair<T>(out_[index][2 * half] * inverse, out_[index][2 * half + 1] * inverse);
                as<uint32_t>(staging.chunk(row(half), index))[lane() % 4] = pair;
            }
        }
        if (args_.fp32_out) return;
        __syncwarp();
        for (int i = lane(); i < 16 * Shared::kChunks; i += kWarp) {
            const int in_tile = first_row() + i / Shared::kChunks;
            const int index = i % Shared::kChunks;
            if (in_tile >= work_.queries || index * kChunk >= args_.value_dim()) continue;
            T* target = as<T>(args_.out) + args_.out_strides.at(work_.batch, work_.first_query + in_tile, work_.head);
            reinterpret_cast<uint4*>(target)[index] = *as<uint4>(staging.chunk(in_tile, index));
        }
    }

  private:
    using Scores = float[kTileRows / 8][4];

    __device__ static int lane() { return static_cast<int>(threadIdx.x % kWarp); }
    __device__ static int first_row() { return static_cast<int>(threadIdx.x / kWarp) * 16; }
    __device__ static int row(int half) { return first_row() + lane() / 4 + 8 * half; }

    __device__ void store_unrounded(int half, float inverse) const {
        if (row(half) >= work_.queries) return;
        float* target =
            as<float>(args_.out) + args_.out_strides.at(work_.batch, work_.first_query + row(half), work_.head);
#pragma unroll
        for (int index = 0; index < Shared::kChunks; ++index) {
            if (index * kChunk >= args_.value_dim()) continue;
            reinterpret_cast<float2*>(target)[index * 4 + lane() % 4] = {out_[index][2 * half] * inverse,
                                                                         out_[index][2 * half + 1] * inverse};
        }
    }

    __device__ void multiply_keys(Scores& scores, const Shared& k) const {
#pragma unroll
        for (int step = 0; step < kDim / 16; ++step) {
#pragma unroll
            for (int n = 0; n < kTileRows / 8; n += 2) {
                uint32_t b[4];
                ldmatrix(b, k.chunk(8 * n + lane() % 8 + 8 * (lane() / 16), 2 * step + lane() / 8 % 2));
                mma<T>(scores[n], q_[step], b[0], b[1]);
                mma<T>(scores[n + 1], q_[step], b[2], b[3]);
            }
        }
    }

    // The plain kernel leaves scores in units of log 2. A mask may be too large to multiply, so kMasked does not.
    __device__ void scale_and_mask(Scores& scores, int half, int first_key) const {
        const int begin = keys_[half].begin - first_key;
        const int end = keys_[half].end > first_key ? keys_[half].end - first_key : 0;
        const bool whole_tile = begin <= 0 && end >= kTileRows;
        const ScoredRow scored(args_, work_.batch, int64_t{work_.first_query} + row(half), work_.head,
                               work_.position(row(half)));
#pragma unroll
        for (int i = 0; i < kTileRows / 4; ++i) {
            float& score = scores[i / 2][2 * half + i % 2];
            const int column = i / 2 * 8 + lane() % 4 * 2 + i % 2;
            if (!whole_tile && (column < begin || column >= end)) {
                score = kHiddenScore;
            } else if constexpr (kMasked) {
                score = finish_score<T>(args_, score, scored, first_key + column);
            } else {
                score *= args_.scale * kLog2E;
            }
        }
    }

    __device__ void exponentiate(Scores& scores, int half) {
        constexpr float kToLog2 = kMasked ? kLog2E : 1;
        float top = top_[half];
#pragma unroll
        for (int i = 0; i < kTileRows / 4; ++i) top = fmaxf(top, scores[i / 2][2 * half + i % 2]);
        top = lanes_max(top, 4);
        const float reference = reference_point(top);
        const float keep = fast_exp2((top_[half] - reference) * kToLog2);
        top_[half] = top;
        float sum = 0;
#pragma unroll
        for (int i = 0; i < kTileRows / 4; ++i) {
            float& score = scores[i / 2][2 * half + i % 2];
            score = fast_exp2((score - reference) * kToLog2);
            sum += score;
        }
        sum_[half] = sum_[half] * keep + sum;
#pragma unroll
        for (int i = 0; i < kDim / 4; ++i) out_[i / 2][2 * half + i % 2] *= keep;
    }

    // Two neighbouring accumulators, rounded to T, are already laid out as one A operand.
    __device__ void multiply_values(const Scores& weights, const Shared& v) {
#pragma unroll
        for (int n = 0; n < kTileRows / 8; n += 2) {
            const uint32_t a[4] = {
                pack_pair<T>(weights[n][0], weights[n][1]), pack_pair<T>(weights[n][2], weights[n][3]),
                pack_pair<T>(weights[n + 1][0], weights[n + 1][1]), pack_pair<T>(weights[n + 1][2], weights[n + 1][3])};
#pragma unroll
            for (int index = 0; index < Shared::kChunks; index += 2) {
                uint32_t b[4];
                ldmatrix_trans(b, v.chunk(8 * n + lane() % 16, index + lane() / 16));
                mma<T>(out_[index], a, b[0], b[1]);
                mma<T>(out_[index + 1], a, b[2], b[3]);
            }
        }
    }

    const AttentionArgs& args_;
    const Work& work_;
    KeySpan keys_[2];
    uint32_t q_[kDim / 16][4] = {};
    float out_[kDim / 8][4] = {};
    float top_[2] = {kHiddenScore, kHiddenScore};
    float sum_[2] = {};  // this lane's part of each row's sum
};

// Without the second bound, the compiler spills registers on sm_100 to fit a third block on an SM.
template <class T, int kDim, bool kMasked>
__global__ void __launch_bounds__(kMmaThreads, 2) attention_mma_kernel(AttentionArgs args) {
    using Shared = Tile<T, kDim>;
    const Work work = work_of_block(args);
    if (work.queries <= 0) return;

    // Tiles that no query of the block can see, as above the causal diagonal, are never fetched.
    const int begin = visible_keys(args, work.keys, work.position(0)).begin;
    const int end = visible_keys(args, work.keys, work.position(work.queries - 1)).end;
    const int tiles = end > begin ? (end - begin - 1) / kTileRows + 1 : 0;
    const auto fetch_keys = [&](int tile) {
        if (tile >= tiles) return;
        const int first = begin + tile * kTileRows;
        const int kv_head = args.kv_head(work.head);
        Shared(1 + tile % 2 * 2)
            .fetch(as<T>(args.k) + args.k_strides.at(work.batch, first, kv_head), args.k_strides.token, end - first,
                   args.head_dim);
        Shared(2 + tile % 2 * 2)
            .fetch(as<T>(args.v) + args.v_strides.at(work.batch, first, kv_head), args.v_strides.token, end - first,
                   args.value_dim());
    };

    Shared(0).fetch(as<T>(args.q) + args.q_strides.at(work.batch, work.first_query, work.head), args.q_strides.token,
                    work.queries, args.head_dim);
    fetch_keys(0);
    cp_async_commit();
    cp_async_wait<0>();
    __syncthreads();

    WarpRows<T, kDim, kMasked> rows(args, work);
    for (int tile = 0; tile < tiles; ++tile) {
        fetch_keys(tile + 1);
        cp_async_commit();
        rows.attend(Shared(1 + tile % 2 * 2), Shared(2 + tile % 2 * 2), begin + tile * kTileRows);
        cp_async_wait<0>();
        __syncthreads();  // the next tile has arrived for all, and this one is free to be refilled
    }
    rows.store();
}

int64_t mma_blocks(const AttentionArgs& args) {
    return int64_t{args.batch} * args.heads * args.sequences * query_tiles(args);
}

template <class T, int kDim>
void attend_padded_to(const AttentionArgs& args, void* stream) {
    const bool masked = args.mask_kind != MaskKind::None || args.softcap > 0 || args.alibi_slopes != nullptr;
    launch("attention_mma", masked ? attention_mma_kernel<T, kDim, true> : attention_mma_kernel<T, kDim, false>,
           static_cast<unsigned>(mma_blocks(args)), kMmaThreads, 5 * Tile<T, kDim>::kBytes, stream, args);
}

template <class T>
void attend_in(const AttentionArgs& args, void* stream) {
    widest_head(args) <= 64 ? attend_padded_to<T, 64>(args, stream) : attend_padded_to<T, 128>(args, stream);
}

}  // namespace

bool suits_tensor_cores(const AttentionArgs& args) {
    int64_t offsets = args.head_dim | args.value_dim();
    for (const HeadStrides& by : {args.q_strides, args.k_strides, args.v_strides, args.out_strides}) {
        offsets |= by.batch | by.token | by.head;
    }
    bool aligned = offsets % kChunk == 0;
    for (const std::byte* array : {args.q, args.k, args.v, static_cast<const std::byte*>(args.out)}) {
        aligned = aligned && is_aligned(array, kVectorBytes);
    }
    return aligned && (args.dtype == DType::Fp16 || args.dtype == DType::Bf16) && widest_head(args) <= 128 &&
           args.splits == 1 && mma_blocks(args) <= INT32_MAX;
}

void attend_on_tensor_cores(const AttentionArgs& args, void* stream) {
    args.dtype == DType::Fp16 ? attend_in<__half>(args, stream) : attend_in<__nv_bfloat16>(args, stream);
}

}  // namespace rankcheck::kernels::cuda
