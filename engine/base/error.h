// The one error type: a message for the user, and whose fault it is.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>

namespace wg {

// The values are the program's exit statuses.
enum class Cause { BadInput = 2, System = 3, Interrupted = 130 };

class Error : public std::runtime_error {
 public:
  Error(Cause cause, const std::string& message) : std::runtime_error(message), cause_(cause) {}
  Cause cause() const { return cause_; }

 private:
  Cause cause_;
};

// The user's file or flag is wrong. Messages start in lower case and name the cause.
template <typename... Args>
Error bad_input(fmt::format_string<Args...> format, Args&&... args) {
  return {Cause::BadInput, fmt::format(format, std::forward<Args>(args)...)};
}

// The device or the system failed.
template <typename... Args>
Error system_failure(fmt::format_string<Args...> format, Args&&... args) {
  return {Cause::System, fmt::format(format, std::forward<Args>(args)...)};
}

}  // namespace wg
