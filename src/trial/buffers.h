// The device memory of one run. Each buffer starts as NaN or as its constant content, between two guard bands.
#pragma once

#include <deque>
#include <functional>
#include <string>
#include <string_view>

#include "core/tensor.h"
#include "core/text.h"
#include "kernels/device.h"
#include "ops/device_memory.h"

namespace rankcheck {

class Buffers final : public DeviceMemory {
  public:
    static constexpr int64_t kGuardBytes = 4096;

    explicit Buffers(Device& device) : device_(device) {}
    ~Buffers() override;
    Buffers(const Buffers&) = delete;
    Buffers& operator=(const Buffers&) = delete;

    void add_poisoned(const std::string& name, int64_t bytes);
    // `unheld` bytes come before the content. They are NaN on a GPU, and untouched in host memory.
    void add_constant(const std::string& name, const Bytes& content, int64_t unheld = 0);
    // The same for content that `fill` hands over a piece at a time.
    using Append = std::function<void(const Bytes& piece)>;
    void add_constant(const std::string& name, int64_t bytes, int64_t unheld,
                      const std::function<void(const Append&)>& fill);

    std::byte* find(std::string_view name) const;

    Bytes read(const std::byte* pointer, int64_t bytes) const override;
    void write(const std::byte* pointer, const Bytes& bytes) const override;
    int64_t bytes_from(const std::byte* pointer) const override;

    // A line for each constant buffer that has changed, and for each guard band that was written.
    Names changed_constants() const;
    Names broken_guards() const;

  private:
    struct Buffer {
        std::string name;
        std::byte* data;
        int64_t bytes;
        Bytes guard;
        std::optional<uint64_t> constant_digest;
        int64_t unheld = 0;
    };

    Buffer& add(const std::string& name, int64_t bytes);

    Device& device_;
    std::deque<Buffer> buffers_;
};

}  // namespace rankcheck
