// The one exception type, and the exit status that it stands for.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace rankcheck {

enum class ExitCode { Pass = 0, Wrong = 1, BadInput = 2, CouldNotRun = 3 };

class Error : public std::runtime_error {
  public:
    Error(ExitCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
    ExitCode code() const { return code_; }

    // Puts "context: " before the message.
    void add_context(const std::string& context) {
        std::runtime_error::operator=(std::runtime_error(context + ": " + what()));
    }

  private:
    ExitCode code_;
};

// The user can fix this by changing a flag or a file.
template <class... Args>
[[noreturn]] void bad_input(fmt::format_string<Args...> format, Args&&... args) {
    throw Error(ExitCode::BadInput, fmt::format(format, std::forward<Args>(args)...));
}

// The request is sound, but the machine did not carry it out.
template <class... Args>
[[noreturn]] void could_not_run(fmt::format_string<Args...> format, Args&&... args) {
    throw Error(ExitCode::CouldNotRun, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace rankcheck
