// Attention's backward pass in fp16 and bf16 on tensor cores, in the manner of FlashAttention-2.
//
// A block takes 64 lines, 16 to a warp, and walks their terms 64 at a time. With keys as its lines it gives dk and dv,
// and adds each tile's share to dq with atomics. The deterministic mode leaves that out, and runs the kernel once more
// with queries as the lines. P and dS are rounded to the operands' type, and all sums stay in registers.
//
// In a 16x8 accumulator, lane l holds rows l / 4 and l / 4 + 8 (elements 0-1 and 2-3), columns 2 (l % 4) and the next.
#include "kernels/cuda/attention_tile.cuh"
#include "kernels/cuda/backward.cuh"

namespace rankcheck::kernels::cuda {
namespace {

constexpr int kStepTerms = 16;  // that are weighed at a time

template <class T, int kDim>
struct BackwardTiles {
    using Rows = Tile<T, kDim>;
    using Weights = Tile<T, kTileRows>;
    static constexpr size_t kBytes = 4 * Rows::kBytes + Weights::kBytes + sizeof(float) * 2 * kTileRows;

    Rows own_scores{0};  // q or k
    Rows own_values{1};  // dout or v
    Rows term_scores{2};
    Rows term_values{3};
    Weights ds{4 * kDim / kTileRows};  // [key, query]

    // Of the tile of queries.
    __device__ float* lse() const { return as<float>(ds.memory + Weights::kBytes); }
    __device__ float* delta() const { return lse() + kTileRows; }
};

__host__ __device__ int line_tiles(const AttentionArgs& call, bool of_keys) {
    const int packed = of_keys ? call.most_keys : call.longest_sequence;
    return ((call.cu_seqlens != nullptr ? packed : of_keys ? call.kv_len : call.q_len) - 1) / kTileRows + 1;
}

template <class T, int kDim, bool kOfKeys>
class BlockLines {
  public:
    __device__ explicit BlockLines(const AttentionBackwardArgs& args) : args_(args), call_(args.forward) {
        const int tiles = line_tiles(call_, kOfKeys);
        const int block = static_cast<int>(blockIdx.x);
        const int heads = kOfKeys ? args.kv_heads() : call_.heads;
        sequence_ = sequence_at(call_, block / tiles % call_.sequences);
        batch_ = block / tiles / call_.sequences / heads;
        head_ = block / tiles / call_.sequences % heads;
        const KeySpan all = kOfKeys ? sequence_.keys : sequence_.queries;
        const int left = all.end - all.begin - block % tiles * kTileRows;
        first_ = left > 0 ? all.end - left : 0;
        count_ = left < kTileRows ? left : kTileRows;
    }

    __device__ void run() {
        if (count_ <= 0) return;
#pragma unroll
        for (int half = 0; half < 2; ++half) terms_[half] = row(half) < count_ ? terms_of(row(half)) : KeySpan{};
        const KeySpan hull{terms_of(0).begin, terms_of(count_ - 1).end};
        if (hull.begin >= hull.end) return;
        fetch(kOfKeys, tiles_.own_scores, tiles_.own_values, head_, first_, count_);
        const KeySpan heads = kOfKeys ? heads_reading(call_, head_) : KeySpan{head_, head_ + 1};
        for (int head = heads.begin; head < heads.end; ++head) {
            for (int left = hull.end - hull.begin; left > 0; left -= kTileRows) visit(head, hull.end - left, left);
        }
        add_to(kOfKeys ? args_.dk : args_.dq, kOfKeys ? call_.k_strides : call_.q_strides, score_sums_, call_.head_dim,
               call_.scale);
        if constexpr (kOfKeys) add_to(args_.dv, call_.v_strides, value_sums_, call_.value_dim(), 1);
    }

  private:
    using Rows = Tile<T, kDim>;
    using Products = float[kStepTerms / 8][4];
    using Sums = float[kDim / 8][4];

    __device__ static int lane() { return static_cast<int>(threadIdx.x % kWarp); }
    __device__ static int first_row() { return static_cast<int>(threadIdx.x / kWarp) * 16; }
    __device__ static int row(int half) { return first_row() + lane() / 4 + 8 * half; }
    __device__ KeySpan terms_of(int line) const { return terms_of_line(call_, sequence_, kOfKeys, first_ + line); }

    __device__ void fetch(bool of_keys, const Rows& scores, const Rows& values, int head, int first, int count) const {
        const HeadStrides by_score = of_keys ? call_.k_strides : call_.q_strides;
        const HeadStrides by_value = of_keys ? call_.v_strides : call_.out_strides;
        scores.template fetch<1>(as<T>(of_keys ? call_.k : call_.q) + by_score.at(batch_, first, head), by_score.token,
                                 count, call_.head_dim);
        values.template fetch<1>(as<T>(of_keys ? call_.v : args_.dout) + by_value.at(batch_, first, head),
                                 by_value.token, count, call_.value_dim());
        const int query = static_cast<int>(threadIdx.x);
        if (of_keys || query >= kTileRows || query >= count) return;
        const int64_t at = call_.lse_strides.at(batch_, first + query, head);
        tiles_.lse()[query] = args_.natural_lse(at);
        tiles_.delta()[query] = args_.delta[at];
    }

    // `count` terms are left from `first` on.
    __device__ void visit(int head, int first, int count) {
        fetch(!kOfKeys, tiles_.term_scores, tiles_.term_values, kOfKeys ? head : call_.kv_head(head), first, count);
        cp_async_commit();
        cp_async_wait<0>();
        __syncthreads();
#pragma unroll 1
        for (int step = 0; step < kTileRows; step += kStepTerms) {
            Products ds = {};
            Products p = {};
            multiply(ds, tiles_.own_scores, tiles_.term_scores, step);
            multiply(p, tiles_.own_values, tiles_.term_values, step);
            weigh(ds, p, head, first, step);
            add_rows(score_sums_, ds, tiles_.term_scores, step);
            if constexpr (kOfKeys) {
                add_rows(value_sums_, p, tiles_.term_values, step);
                keep_for_dq(ds, step);
            }
        }
        __syncthreads();  // dS is whole, and the terms' tiles are free to be refilled
        if (kOfKeys && !args_.deterministic) add_to_dq(head, first, count);
    }

    __device__ static void multiply(Products& products, const Rows& own, const Rows& terms, int step) {
        // Unrolled in full, its addresses would take the registers that the sums need.
#pragma unroll 2
        for (int index = 0; index < Rows::kChunks; index += 2) {
            uint32_t a[4];
            uint32_t b[4];
            ldmatrix(a, own.chunk(first_row() + lane() % 16, index + lane() / 16));
            ldmatrix(b, terms.chunk(step + lane() % 8 + 8 * (lane() / 16), index + lane() / 8 % 2));
            mma<T>(products[0], a, b[0], b[1]);
            mma<T>(products[1], a, b[2], b[3]);
        }
    }

    // Turns q . k into dS, and dP into P.
    __device__ void weigh(Products& ds, Products& p, int head, int first, int step) const {
#pragma unroll
        for (int i = 0; i < 8; ++i) {
            const int half = i / 2 % 2;
            const int column = step + i / 4 * 8 + lane() % 4 * 2 + i % 2;
            PairWeights weights;
            if (column >= terms_[half].begin - first && column < int64_t{terms_[half].end} - first) {
                const int line = first_ + row(half);
                const int in_tile = kOfKeys ? column : row(half);
                weights = weights_of_pair<T>(call_, {batch_, kOfKeys ? first + column : line, head}, sequence_.shift,
                                             kOfKeys ? line : first + column, ds[i / 4][i % 4], tiles_.lse()[in_tile],
                                             p[i / 4][i % 4] - tiles_.delta()[in_tile]);
            }
            ds[i / 4][i % 4] = weights.ds;
            p[i / 4][i % 4] = weights.p;
        }
    }

    // Two neighbouring accumulators, rounded to T, are already laid out as one A operand.
    __device__ static void add_rows(Sums& sums, const Products& weights, const Rows& terms, int step) {
        const uint32_t a[4] = {pack_pair<T>(weights[0][0], weights[0][1]), pack_pair<T>(weights[0][2], weights[0][3]),
                               pack_pair<T>(weights[1][0], weights[1][1]), pack_pair<T>(weights[1][2], weights[1][3])};
#pragma unroll
        for (int index = 0; index < Rows::kChunks; index += 2) {
            uint32_t b[4];
            ldmatrix_trans(b, terms.chunk(step + lane() % 16, index + lane() / 16));
            mma<T>(sums[index], a, b[0], b[1]);
            mma<T>(sums[index + 1], a, b[2], b[3]);
        }
    }

    __device__ void keep_for_dq(const Products& ds, int step) const {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            const int first = i % 2 * 2;
            as<uint32_t>(tiles_.ds.chunk(row(i % 2), step / kChunk + i / 2))[lane() % 4] =
                pack_pair<T>(ds[i / 2][first], ds[i / 2][first + 1]);
        }
    }

    // Here a warp's rows are 16 of the tile's queries.
    __device__ void add_to_dq(int head, int first, int count) const {
#pragma unroll 1
        for (int index = 0; index * kChunk < call_.head_dim; index += 2) {
            Products sums = {};
#pragma unroll
            for (int key = 0; key < kTileRows; key += 16) {
                uint32_t a[4];
                uint32_t b[4];
                ldmatrix_trans(
                    a, tiles_.ds.chunk(key + lane() % 8 + 8 * (lane() / 16), first_row() / kChunk + lane() / 8 % 2));
                ldmatrix_trans(b, tiles_.own_scores.chunk(key + lane() % 16, index + lane() / 16));
                mma<T>(sums[0], a, b[0], b[1]);
                mma<T>(sums[1], a, b[2], b[3]);
            }
#pragma unroll
            for (int i = 0; i < 8; ++i) {
                const int query = row(i / 2 % 2);
                const int channel = (index + i / 4) * kChunk + lane() % 4 * 2 + i % 2;
                if (query >= count || channel >= call_.head_dim) continue;
                atomicAdd(args_.dq + call_.q_strides.at(batch_, first + query, head) + channel,
                          call_.scale * sums[i / 4][i % 4]);
            }
        }
    }

    __device__ void add_to(float* gradient, const HeadStrides& strides, const Sums& sums, int dim, float scale) const {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            if (row(half) >= count_) continue;
            float* own = gradient + strides.at(batch_, first_ + row(half), head_) + int64_t{lane()} % 4 * 2;
#pragma unroll
            for (int i = 0; i < kDim / 4; ++i) {
                if (i / 2 * kChunk < dim) own[i / 2 * kChunk + i % 2] += scale * sums[i / 2][2 * half + i % 2];
            }
        }
    }

    const AttentionBackwardArgs& args_;
    const AttentionArgs& call_;
    BackwardTiles<T, kDim> tiles_;
    Sequence sequence_;
    int batch_;
    int head_;  // a KV head if the lines are keys
    int first_;
    int count_;  // not positive where a short sequence has no such tile
    KeySpan terms_[2];
    Sums score_sums_ = {};
    Sums value_sums_ = {};
};

template <class T, int kDim, bool kOfKeys>
__global__ void __launch_bounds__(kMmaThreads, 2) backward_mma_kernel(AttentionBackwardArgs args) {
    BlockLines<T, kDim, kOfKeys>(args).run();
}

int64_t backward_blocks(const AttentionBackwardArgs& args, bool of_keys) {
    const AttentionArgs& call = args.forward;
    return int64_t{call.batch} * (of_keys ? args.kv_heads() : call.heads) * call.sequences * line_tiles(call, of_keys);
}

template <class T, int kDim>
void backward_padded_to(const AttentionBackwardArgs& args, void* stream) {
    for (const bool of_keys : {true, false}) {
        if (!of_keys && !args.deterministic) return;
        launch("backward_mma", of_keys ? backward_mma_kernel<T, kDim, true> : backward_mma_kernel<T, kDim, false>,
               static_cast<unsigned>(backward_blocks(args, of_keys)), kMmaThreads, BackwardTiles<T, kDim>::kBytes,
               stream, args);
    }
}

template <class T>
void backward_in(const AttentionBackwardArgs& args, void* stream) {
    widest_head(args.forward) <= 64 ? backward_padded_to<T, 64>(args, stream)
                                    : backward_padded_to<T, 128>(args, stream);
}

}  // namespace

bool backward_suits_tensor_cores(const AttentionBackwardArgs& args) {
    return suits_tensor_cores(args.forward) && is_aligned(args.dout, kVectorBytes) &&
           backward_blocks(args, true) <= INT32_MAX;
}

void backward_on_tensor_cores(const AttentionBackwardArgs& args, void* stream) {
    args.forward.dtype == DType::Fp16 ? backward_in<__half>(args, stream) : backward_in<__nv_bfloat16>(args, stream);
}

}  // namespace rankcheck::kernels::cuda
