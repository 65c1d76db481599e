// The tiles in shared memory from which the dense attention kernels feed the tensor cores.
#pragma once

#include "kernels/cuda/attention.cuh"

namespace rankcheck::kernels::cuda {

constexpr int kTileRows = 64;  // of queries, and of keys
constexpr int kMmaThreads = 4 * kWarp;
constexpr int kChunk = 8;  // elements in 16 bytes

// 64 rows of kDim elements in shared memory. Chunk c of row r is stored at c xor (r % 8), which spreads the eight
// rows that ldmatrix reads together over all 32 banks.
template <class T, int kDim>
struct Tile {
    static constexpr int kChunks = kDim / kChunk;
    static constexpr size_t kBytes = sizeof(T) * kTileRows * kDim;

    std::byte* memory;

    __device__ explicit Tile(int index) : memory(shared_memory() + index * kBytes) {}

    __device__ std::byte* chunk(int row, int index) const {
        const int offset = (row * kChunks + (index ^ (row % 8))) * kVectorBytes;
        return memory + offset;
    }

    // Rows from `rows` on and channels from `dim` on become zeros, and are never read: they may hold NaN.
    // Unrolling keeps each copy's address in a register.
    template <int kUnroll = kTileRows* kChunks / kMmaThreads>
    __device__ void fetch(const T* source, int64_t row_stride, int rows, int dim) const {
#pragma unroll kUnroll
        for (int first = 0; first < kTileRows * kChunks; first += kMmaThreads) {
            const int row = (first + static_cast<int>(threadIdx.x)) / kChunks;
            const int index = static_cast<int>(threadIdx.x) % kChunks;
            const bool present = row < rows && index * kChunk < dim;
            cp_async(chunk(row, index), present ? source + (row * row_stride + int64_t{index} * kChunk) : source,
                     present);
        }
    }
};

inline int widest_head(const AttentionArgs& args) {
    return args.head_dim > args.value_dim() ? args.head_dim : args.value_dim();
}

}  // namespace rankcheck::kernels::cuda
