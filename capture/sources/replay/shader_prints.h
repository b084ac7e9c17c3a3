// Makes a shader's debugPrintfEXT print without a validation layer: each call appends its values to a buffer.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/base/file.h"

namespace wg::capture {

struct ShaderPrints {
  static constexpr uint32_t kMostMessages = 1 << 16;

  struct Argument {
    uint32_t components = 0;
    bool is_wide = false;  // Each takes two words, and otherwise one.
    bool is_float = false;
    bool is_signed = false;
  };
  struct Call {
    std::string format;
    std::vector<Argument> arguments;
  };

  std::string silent;    // The module without the calls, to be timed and judged.
  std::string printing;  // It takes one more buffer, whose first word is 0.
  uint32_t binding = 0;  // Of that buffer, in set 0.
  std::vector<Call> calls;
  // The buffer starts with the count of messages. Each has the index of its call, and then its arguments.
  uint32_t message_words = 1;

  // Messages that do not fit are all written to one more.
  int64_t buffer_bytes() const { return (1 + int64_t{kMostMessages + 1} * message_words) * 4; }
  // A line for each message, in the order in which the device made them.
  std::string read(ByteSpan buffer) const;
};

// Nothing for a module that does not print.
std::optional<ShaderPrints> find_prints(std::string_view spirv);

}  // namespace wg::capture
