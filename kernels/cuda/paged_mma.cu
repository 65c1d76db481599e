// Paged attention in fp16 and bf16 on tensor cores, for heads of any size up to 576.
//
// A block takes 16 rows that read one KV head, which in decoding are the heads of one query. It walks the keys 32 at a
// time, and cp.async brings the next ones straight from their pages. Each warp scores 8 of the keys. The scores meet in
// shared memory, and each warp then adds up a quarter of the channels.
//
// In a 16x8 accumulator, lane l holds rows l / 4 and l / 4 + 8 (elements 0-1 and 2-3), columns 2 (l % 4) and the next.
#include <cuda_fp8.h>

#include "kernels/cuda/paged.cuh"

namespace rankcheck::kernels::cuda {
namespace {

constexpr int kStepKeys = 32;
constexpr int kPagedWarps = kPagedThreads / kWarp;
constexpr int kLanesPerKey = 8;  // which fetch 128 consecutive bytes
constexpr int kKeysPerFetch = kPagedThreads / kLanesPerKey;
constexpr int kScorePitch = kStepKeys + 8;     // floats; four rows then cover all 32 banks
constexpr int kLeastSharedMemory = 99 * 1024;  // that a block may have, on any card

// A block's shared memory holds the scores, Q, and then K and V for each of two stages.
struct PagedLayout {
    int k_pitch;  // bytes from row to row, of Q too
    int v_pitch;
    bool v_in_k;

    // Rows are padded with zeros to 32 channels. An odd number of 16 bytes spreads the eight rows that ldmatrix reads
    // together over all banks.
    __host__ __device__ static int pitch_of(int dim) { return (dim + 31) / 32 * 64 + kVectorBytes; }

    __host__ __device__ explicit PagedLayout(const AttentionArgs& args)
        : k_pitch(pitch_of(args.head_dim)),
          v_pitch(args.v == args.k ? k_pitch : pitch_of(args.value_dim())),
          v_in_k(args.v == args.k) {}

    __host__ __device__ static int q() { return kPagedTileRows * kScorePitch * static_cast<int>(sizeof(float)); }
    __host__ __device__ int k(int stage) const {
        return q() + kPagedTileRows * k_pitch + stage * kStepKeys * (v_in_k ? k_pitch : k_pitch + v_pitch);
    }
    __host__ __device__ int v(int stage) const { return k(stage) + (v_in_k ? 0 : kStepKeys * k_pitch); }
    __host__ __device__ int bytes() const { return k(2); }
};

// Calls visit(place, byte) for this thread's pieces of a row of the tile. A piece is 16 bytes from `byte` on in global
// memory. One of fp8 has room at its place to grow to 32.
template <class Visit>
__device__ void for_own_pieces(std::byte* row, int pitch, int growth, const Visit& visit) {
    for (int byte = static_cast<int>(threadIdx.x) % kLanesPerKey * kVectorBytes; byte * growth < pitch - kVectorBytes;
         byte += kLanesPerKey * kVectorBytes) {
        visit(row + static_cast<ptrdiff_t>(byte * growth), byte);
    }
}

// What lies beyond `bytes` becomes zeros, and is never read: it may hold NaN.
__device__ void fetch_row(std::byte* row, int pitch, int growth, const std::byte* source, int bytes) {
    for_own_pieces(row, pitch, growth, [&](std::byte* place, int byte) {
        cp_async(place, byte < bytes ? source + byte : source, byte < bytes);
    });
}

// Every fp8 value is one of fp16 and of bf16 too.
template <class T, __nv_fp8_interpretation_t kKind>
__device__ void widen_piece(std::byte* place) {
    const uint4 codes = *as<uint4>(place);
    const uint32_t words[4] = {codes.x, codes.y, codes.z, codes.w};
    uint32_t wide[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) {
        const auto pair = static_cast<__nv_fp8x2_storage_t>(words[i / 2] >> (i % 2 * 16));
        const __half2 halves(__nv_cvt_fp8x2_to_halfraw2(pair, kKind));
        if constexpr (std::is_same_v<T, __half>) {
            memcpy(&wide[i], static_cast<const void*>(&halves), sizeof halves);
        } else {
            wide[i] = __float_as_uint(__low2float(halves)) >> 16 | __float_as_uint(__high2float(halves));
        }
    }
    as<uint4>(place)[0] = {wide[0], wide[1], wide[2], wide[3]};
    as<uint4>(place)[1] = {wide[4], wide[5], wide[6], wide[7]};
}

// Brings Q, K and V into shared memory as T.
template <class T>
class PageReader {
  public:
    __device__ PageReader(const PagedTile& tile, const PagedLayout& layout)
        : tile_(tile), args_(tile.request), layout_(layout), growth_(is_fp8(args_.pages.format) ? 2 : 1) {}

    __device__ void fetch_queries() const {
        const bool exists = own_row(0) < tile_.rows;
        const Row row = tile_.row(exists ? own_row(0) : 0);
        fetch_row(place(PagedLayout::q(), layout_.k_pitch, 0), layout_.k_pitch, 1,
                  args_.q + args_.q_strides.at(0, row.query, row.head) * sizeof(T), exists ? 2 * args_.head_dim : 0);
    }

    __device__ void fetch_keys(int stage, int first, int end) const {
        const int element_bytes = 3 - growth_;
#pragma unroll
        for (int turn = 0; turn < kStepKeys / kKeysPerFetch; ++turn) {
            const bool exists = own_row(turn) < end - first;
            const int key = exists ? first + own_row(turn) : first;
            const int64_t k = args_.pages.at(args_.k_strides, key, tile_.kv_head);
            const int64_t v = args_.pages.at(args_.v_strides, key, tile_.kv_head);
            fetch_row(place(layout_.k(stage), layout_.k_pitch, turn), layout_.k_pitch, growth_,
                      args_.k + k * element_bytes, exists ? args_.head_dim * element_bytes : 0);
            if (layout_.v_in_k) continue;
            fetch_row(place(layout_.v(stage), layout_.v_pitch, turn), layout_.v_pitch, growth_,
                      args_.v + v * element_bytes, exists ? args_.value_dim() * element_bytes : 0);
        }
    }

    // A thread widens the pieces that it fetched itself, and so needs no barrier first.
    __device__ void widen(int stage) const {
        if (growth_ == 1) return;
        const auto widen_one = [this](std::byte* piece, int /*byte*/) {
            args_.pages.format == DType::Fp8E4M3 ? widen_piece<T, __NV_E4M3>(piece) : widen_piece<T, __NV_E5M2>(piece);
        };
        for (int turn = 0; turn < kStepKeys / kKeysPerFetch; ++turn) {
            for_own_pieces(place(layout_.k(stage), layout_.k_pitch, turn), layout_.k_pitch, 2, widen_one);
            if (layout_.v_in_k) continue;
            for_own_pieces(place(layout_.v(stage), layout_.v_pitch, turn), layout_.v_pitch, 2, widen_one);
        }
    }

  private:
    __device__ static int own_row(int turn) {
        return turn * kKeysPerFetch + static_cast<int>(threadIdx.x) / kLanesPerKey;
    }
    __device__ static std::byte* place(int start, int pitch, int turn) {
        return shared_memory() + (start + own_row(turn) * pitch);
    }

    const PagedTile& tile_;
    const AttentionArgs& args_;
    const PagedLayout& layout_;
    int growth_;
};

// One warp's part of the tile. It has every fourth strip of 16 channels, and at most kStrips of them.
template <class T, int kStrips>
class PagedWarp {
  public:
    __device__ PagedWarp(const PagedTile& tile, const PagedLayout& layout)
        : tile_(tile), args_(tile.request), layout_(layout), sights_{sight_of(0), sight_of(1)} {}

    __device__ void score(int stage, int first_key) const {
        const std::byte* q = shared_memory() + (PagedLayout::q() + lane() % 16 * layout_.k_pitch + lane() / 16 * 16);
        const std::byte* k =
            shared_memory() + (layout_.k(stage) + (8 * warp() + lane() % 8) * layout_.k_pitch + lane() / 8 * 16);
        float dots[4] = {};
#pragma unroll 4
        for (int byte = 0; byte < layout_.k_pitch - kVectorBytes; byte += 64) {
            uint32_t a[2][4];
            uint32_t b[4];
            ldmatrix(a[0], q + byte);
            ldmatrix(a[1], q + byte + 32);
            ldmatrix(b, k + byte);
            mma<T>(dots, a[0], b[0], b[1]);
            mma<T>(dots, a[1], b[2], b[3]);
        }
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            if (!has_rows(i / 2)) break;
            const Sight& sight = sights_[i / 2];
            const int column = 8 * warp() + lane() % 4 * 2 + i % 2;
            const bool seen = column >= sight.keys.begin - first_key && column < sight.keys.end - first_key;
            scores_of(i / 2)[column] =
                seen ? biased_score(args_, dots[i], sight.row, first_key + column) : kHiddenScore;
        }
    }

    __device__ void add_values(int stage) {
        uint32_t weights[kStepKeys / 16][4] = {};
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            if (has_rows(half)) exponentiate(half, weights);
        }
        const std::byte* v = shared_memory() + (layout_.v(stage) + lane() % 16 * layout_.v_pitch + lane() / 16 * 16);
#pragma unroll
        for (int strip = 0; strip < kStrips; ++strip) {
            if (first_channel(strip) >= args_.value_dim()) break;
#pragma unroll
            for (int step = 0; step < kStepKeys / 16; ++step) {
                uint32_t b[4];
                ldmatrix_trans(b, v + (16 * step * layout_.v_pitch + 2 * first_channel(strip)));
                mma<T>(out_[2 * strip], weights[step], b[0], b[1]);
                mma<T>(out_[2 * strip + 1], weights[step], b[2], b[3]);
            }
        }
    }

    __device__ void store() const {
#pragma unroll
        for (int half = 0; half < 2; ++half) {
            const float sum = lanes_sum(sum_[half], 4);
            if (own_row(half) >= tile_.rows) continue;
            const Row row = tile_.row(own_row(half));
            const bool leads = warp() == 0 && lane() % 4 == 0;
            if (args_.splits == 1) {
                if (leads) write_lse(args_, 0, row.query, row.head, top_[half], sum);
                store_row(as<T>(args_.out) + args_.out_strides.at(0, row.query, row.head), half,
                          sum == 0 ? 0 : 1 / row_divisor(args_, row.head, top_[half], sum));
                continue;
            }
            float* partial = partial_of(args_, row, tile_.split);
            if (leads) {
                partial[0] = top_[half];
                partial[1] = sum;
            }
            store_row(partial + 2, half, 1);
        }
    }

  private:
    struct Sight {
        KeySpan keys;
        ScoredRow row;
    };

    __device__ static int lane() { return static_cast<int>(threadIdx.x % kWarp); }
    __device__ static int warp() { return static_cast<int>(threadIdx.x / kWarp); }
    __device__ static int own_row(int half) { return lane() / 4 + 8 * half; }
    __device__ static int first_channel(int strip) { return 16 * (strip * kPagedWarps + warp()); }
    __device__ static float* scores_of(int half) {
        return as<float>(shared_memory()) + static_cast<ptrdiff_t>(own_row(half) * kScorePitch);
    }

    // Most groups of heads fill only the first eight rows.
    __device__ bool has_rows(int half) const { return 8 * half < tile_.rows; }

    __device__ Sight sight_of(int half) const {
        const bool exists = own_row(half) < tile_.rows;
        const Row row = tile_.row(exists ? own_row(half) : 0);
        const RowKeys seen = keys_of_split(args_, row.query, tile_.split);
        return {exists && seen.keys.begin < seen.keys.end ? seen.keys : KeySpan{},
                ScoredRow(args_, 0, row.query, row.head, seen.position)};
    }

    // Every warp does this for all the keys, and gets the weights as the A operands of P V.
    __device__ void exponentiate(int half, uint32_t (&weights)[kStepKeys / 16][4]) {
        float2 scores[kStepKeys / 8];
        float top = top_[half];
#pragma unroll
        for (int n = 0; n < kStepKeys / 8; ++n) {
            scores[n] = reinterpret_cast<const float2*>(scores_of(half))[4 * n + lane() % 4];
            top = fmaxf(top, fmaxf(scores[n].x, scores[n].y));
        }
        top = lanes_max(top, 4);
        const auto weight_of = [reference = reference_point(top)](float score) {
            return fast_exp2((score - reference) * kLog2E);
        };
        const float keep = weight_of(top_[half]);
        top_[half] = top;
        float sum = 0;
#pragma unroll
        for (int n = 0; n < kStepKeys / 8; ++n) {
            const float2 pair = {weight_of(scores[n].x), weight_of(scores[n].y)};
            sum += pair.x + pair.y;
            weights[n / 2][n % 2 * 2 + half] = pack_pair<T>(pair.x, pair.y);
        }
        sum_[half] = sum_[half] * keep + sum;
#pragma unroll
        for (int i = 0; i < 4 * kStrips; ++i) out_[i / 2][2 * half + i % 2] *= keep;
    }

    template <class Stored>
    __device__ void store_row(Stored* target, int half, float gain) const {
#pragma unroll
        for (int i = 0; i < 4 * kStrips; ++i) {
            const int channel = first_channel(i / 4) + i / 2 % 2 * 8 + lane() % 4 * 2 + i % 2;
            if (channel >= args_.value_dim()) continue;
            target[channel] = from_float<Stored>(out_[i / 2][2 * half + i % 2] * gain);
        }
    }

    const PagedTile& tile_;
    const AttentionArgs& args_;
    const PagedLayout& layout_;
    Sight sights_[2];
    float out_[2 * kStrips][4] = {};
    float top_[2] = {kHiddenScore, kHiddenScore};
    float sum_[2] = {};  // this lane's part of each row's sum
};

template <class T, int kStrips>
__global__ void __launch_bounds__(kPagedThreads, 1) paged_mma_kernel(AttentionArgs all) {
    const PagedTile tile = PagedTile::of_block(all);
    const PagedLayout layout(all);
    const PageReader<T> reader(tile, layout);
    PagedWarp<T, kStrips> warp(tile, layout);

    // No page is touched that the rows cannot see.
    const int begin = keys_of_split(tile.request, tile.row(0).query, tile.split).keys.begin;
    const int end = keys_of_split(tile.request, tile.row(tile.rows - 1).query, tile.split).keys.end;
    const int steps = end > begin ? (end - begin - 1) / kStepKeys + 1 : 0;
    if (steps > 0) reader.fetch_queries();
    for (int step = -1; step < steps; ++step) {
        const bool more = step + 1 < steps;
        if (more) reader.fetch_keys((step + 1) % 2, begin + (step + 1) * kStepKeys, end);
        cp_async_commit();
        if (step >= 0) {
            warp.score(step % 2, begin + step * kStepKeys);
            __syncthreads();
            warp.add_values(step % 2);
        }
        cp_async_wait<0>();
        if (more) reader.widen((step + 1) % 2);
        __syncthreads();  // the next keys have arrived for all, and these and the scores may be overwritten
    }
    warp.store();
}

template <class T>
void attend_pages_in(const AttentionArgs& args, void* stream) {
    constexpr int kPerStrip = 16 * kPagedWarps;
    launch(
        "paged_mma",
        args.value_dim() <= 2 * kPerStrip ? paged_mma_kernel<T, 2> : paged_mma_kernel<T, kLargestHeadDim / kPerStrip>,
        paged_blocks(args), kPagedThreads, PagedLayout(args).bytes(), stream, args);
}

}  // namespace

bool pages_suit_tensor_cores(const AttentionArgs& args) {
    if (args.dtype != DType::Fp16 && args.dtype != DType::Bf16) return false;
    int64_t offsets = args.head_dim | args.value_dim();
    for (const HeadStrides& by : {args.q_strides, args.k_strides, args.v_strides}) {
        offsets |= by.batch | by.token | by.head;
    }
    bool aligned = offsets * size_of(args.pages.format) % kVectorBytes == 0;
    for (const std::byte* array : {args.q, args.k, args.v}) aligned = aligned && is_aligned(array, kVectorBytes);
    return aligned && PagedLayout(args).bytes() <= kLeastSharedMemory;
}

void attend_pages_on_tensor_cores(const AttentionArgs& args, void* stream) {
    args.dtype == DType::Fp16 ? attend_pages_in<__half>(args, stream) : attend_pages_in<__nv_bfloat16>(args, stream);
}

}  // namespace rankcheck::kernels::cuda
