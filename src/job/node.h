// What the operating system says about this node.
#pragma once

#include <string>

namespace rankcheck {

// A sign of an NVIDIA GPU or its kernel driver, such as "/dev/nvidia0", or empty if there is none. It needs no
// working driver, so it also finds a GPU that CUDA cannot use.
std::string sign_of_nvidia_gpu();

}  // namespace rankcheck
