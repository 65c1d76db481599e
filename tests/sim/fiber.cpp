#include "tests/sim/fiber.h"

#include <sanitizer/common_interface_defs.h>

#include <boost/context/protected_fixedsize_stack.hpp>
#include <utility>

namespace rankcheck::sim {
namespace {

constexpr size_t kStackBytes = 128 * size_t{1024};

#ifdef __SANITIZE_ADDRESS__
constexpr bool kAddressSanitizer = true;
#else
constexpr bool kAddressSanitizer = false;
#endif

// AddressSanitizer must be told of each change of stack.
void leave_for(void** saved, const void* stack, size_t size) {
    if constexpr (kAddressSanitizer) __sanitizer_start_switch_fiber(saved, stack, size);
}

void arrive(void* saved, const void** from, size_t* from_size) {
    if constexpr (kAddressSanitizer) __sanitizer_finish_switch_fiber(saved, from, from_size);
}

}  // namespace

Fiber::Fiber() {
    boost::context::protected_fixedsize_stack allocator(kStackBytes);
    stack_ = allocator.allocate();
    self_ = boost::context::fiber(std::allocator_arg, boost::context::preallocated(stack_.sp, stack_.size, stack_),
                                  allocator,
                                  [this](boost::context::fiber&& scheduler) { return loop(std::move(scheduler)); });
}

boost::context::fiber Fiber::loop(boost::context::fiber&& scheduler) {
    scheduler_ = std::move(scheduler);
    arrive(nullptr, &scheduler_stack_, &scheduler_stack_size_);
    while (true) {
        try {
            (*body_)();
        } catch (const std::exception&) {
            thrown_ = std::current_exception();
        }
        body_ = nullptr;
        yield();
    }
}

void Fiber::resume() {
    void* saved = nullptr;
    leave_for(&saved, static_cast<const char*>(stack_.sp) - stack_.size, stack_.size);
    self_ = std::move(self_).resume();
    arrive(saved, nullptr, nullptr);
    if (thrown_) std::rethrow_exception(std::exchange(thrown_, nullptr));
}

void Fiber::yield() {
    void* saved = nullptr;
    leave_for(&saved, scheduler_stack_, scheduler_stack_size_);
    scheduler_ = std::move(scheduler_).resume();
    arrive(saved, &scheduler_stack_, &scheduler_stack_size_);
}

}  // namespace rankcheck::sim
