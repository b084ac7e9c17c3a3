// A place in the user's source code.
#pragma once

#include <cstdint>
#include <string>

namespace wg {

struct Frame {
  std::string file;
  int64_t line = 0;  // From 1, or 0 where it is unknown.
  std::string function;
  bool operator==(const Frame&) const = default;
};

}  // namespace wg
