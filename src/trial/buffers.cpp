#include "trial/buffers.h"

#include <algorithm>
#include <functional>

#include "core/digest.h"
#include "core/error.h"

namespace rankcheck {
namespace {

// NaN in fp32, fp16 and bf16, so that reading a guard spoils the result. Each buffer's differs, so that a copy
// that overruns its source and its target alike is seen too.
Bytes guard_pattern(size_t buffer_index) {
    Bytes guard(Buffers::kGuardBytes, std::byte{0x7F});
    for (size_t i = 0; i < guard.size(); i += 2) guard[i] = static_cast<std::byte>(0xC0 | buffer_index % 63);
    return guard;
}

}  // namespace

Buffers::~Buffers() {
    for (const Buffer& buffer : buffers_) device_.release(buffer.data - kGuardBytes);
}

Buffers::Buffer& Buffers::add(const std::string& name, int64_t bytes) {
    std::byte* data = device_.allocate(bytes + 2 * kGuardBytes) + kGuardBytes;
    Buffer& buffer = buffers_.emplace_back(Buffer{name, data, bytes, guard_pattern(buffers_.size()), std::nullopt});
    device_.upload(data - kGuardBytes, buffer.guard);
    device_.upload(data + bytes, buffer.guard);
    return buffer;
}

void Buffers::add_poisoned(const std::string& name, int64_t bytes) {
    device_.poison(add(name, bytes).data, bytes);
}

void Buffers::add_constant(const std::string& name, const Bytes& content, int64_t unheld) {
    add_constant(name, std::ssize(content), unheld, [&content](const Append& append) { append(content); });
}

void Buffers::add_constant(const std::string& name, int64_t bytes, int64_t unheld,
                           const std::function<void(const Append&)>& fill) {
    Buffer& buffer = add(name, unheld + bytes);
    buffer.unheld = unheld;
    if (!device_.backend().host_memory) device_.poison(buffer.data, unheld);
    RunningDigest content;
    std::byte* next = buffer.data + unheld;
    fill([&](const Bytes& piece) {
        content.add(piece);
        device_.upload(next, piece);
        next += piece.size();
    });
    buffer.constant_digest = content.value();
}

std::byte* Buffers::find(std::string_view name) const {
    for (const Buffer& buffer : buffers_) {
        if (buffer.name == name) return buffer.data;
    }
    could_not_run("the operator uses a buffer '{}' that it did not ask for", name);
}

int64_t Buffers::bytes_from(const std::byte* pointer) const {
    for (const Buffer& buffer : buffers_) {
        const std::byte* end = buffer.data + buffer.bytes;
        if (std::less_equal<const std::byte*>()(buffer.data, pointer) && std::less_equal()(pointer, end)) {
            return end - pointer;
        }
    }
    could_not_run("the operator uses memory outside its buffers");
}

Bytes Buffers::read(const std::byte* pointer, int64_t bytes) const {
    Bytes content(bytes);
    device_.download(content, pointer);
    return content;
}

void Buffers::write(const std::byte* pointer, const Bytes& bytes) const {
    device_.upload(const_cast<std::byte*>(pointer), bytes);
}

Names Buffers::changed_constants() const {
    Names lines;
    for (const Buffer& buffer : buffers_) {
        if (buffer.constant_digest &&
            digest_of(buffer.data + buffer.unheld, buffer.bytes - buffer.unheld) != *buffer.constant_digest) {
            lines.push_back(fmt::format("input '{}' changed in device memory", buffer.name));
        }
    }
    return lines;
}

Names Buffers::broken_guards() const {
    Names lines;
    for (const Buffer& buffer : buffers_) {
        if (read(buffer.data - kGuardBytes, kGuardBytes) != buffer.guard) {
            lines.push_back(fmt::format("the guard band before buffer '{}' was written", buffer.name));
        }
        if (read(buffer.data + buffer.bytes, kGuardBytes) != buffer.guard) {
            lines.push_back(fmt::format("the guard band after buffer '{}' was written", buffer.name));
        }
    }
    return lines;
}

}  // namespace rankcheck
