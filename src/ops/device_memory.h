// The buffers of a run, as stage checks and planted faults see them.
#pragma once

#include <algorithm>

#include "core/digest.h"
#include "core/tensor.h"

namespace rankcheck {

// The device must be idle while these are called.
class DeviceMemory {
  public:
    virtual ~DeviceMemory() = default;

    virtual Bytes read(const std::byte* pointer, int64_t bytes) const = 0;
    virtual void write(const std::byte* pointer, const Bytes& bytes) const = 0;
    // From `pointer` to the end of the buffer that it is in.
    virtual int64_t bytes_from(const std::byte* pointer) const = 0;

    // The digest() of so many bytes, without a copy of them all.
    uint64_t digest_of(const std::byte* pointer, int64_t bytes, uint64_t seed = 0) const {
        constexpr int64_t kPiece = 1 << 22;
        RunningDigest running(seed);
        for (int64_t at = 0; at < bytes; at += kPiece) running.add(read(pointer + at, std::min(kPiece, bytes - at)));
        return running.value();
    }

    std::vector<float> values(const std::byte* pointer, DType dtype, int64_t count) const {
        return unpack(dtype, read(pointer, count * size_of(dtype)));
    }
    std::vector<int32_t> integers(const int32_t* pointer, int64_t count) const {
        const Bytes bytes = read(reinterpret_cast<const std::byte*>(pointer), count * size_of(DType::Int32));
        std::vector<int32_t> result(count);
        std::memcpy(result.data(), bytes.data(), bytes.size());
        return result;
    }
    std::vector<float> values_from(const std::byte* pointer, DType dtype) const {
        return unpack(dtype, read(pointer, bytes_from(pointer)));
    }
};

}  // namespace rankcheck
