// One CUDA thread's stack, reused from block to block.
#pragma once

#include <boost/context/fiber.hpp>
#include <exception>
#include <functional>

namespace rankcheck::sim {

class Fiber {
  public:
    Fiber();

    // `body` runs at the next resume(). The body before it must have finished.
    void assign(const std::function<void()>& body) { body_ = &body; }
    bool finished() const { return body_ == nullptr; }

    // Runs until the body yields or ends, and rethrows what it threw.
    void resume();

    // Called by the body.
    void yield();

  private:
    boost::context::fiber loop(boost::context::fiber&& scheduler);

    const std::function<void()>* body_ = nullptr;
    std::exception_ptr thrown_;
    boost::context::stack_context stack_;
    boost::context::fiber self_;
    boost::context::fiber scheduler_;
    const void* scheduler_stack_ = nullptr;
    size_t scheduler_stack_size_ = 0;
};

}  // namespace rankcheck::sim
