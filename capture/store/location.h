// Where a kernel finds one of its bindings.
#pragma once

#include <cstdint>
#include <string>

namespace wg::capture {

// A number that does not apply is kNone.
struct Location {
  static constexpr int64_t kNone = -1;
  // These values are stored.
  enum class Kind : int64_t {
    Unknown = 0,
    Descriptor = 1,    // At binding `number` of `set`, and in an array at `element`.
    PushConstant = 2,  // By an address at `offset` in the push constants.
    Argument = 3,      // By an address in argument `number`, and in a struct at `offset`.
    Memory = 4,        // By an address that lies in memory.
  };

  Kind kind = Kind::Unknown;
  int64_t set = kNone;
  int64_t number = kNone;
  int64_t element = kNone;
  int64_t offset = kNone;

  bool operator==(const Location&) const = default;
};

// "set 0, binding 1[2]", "push constants +8" or "argument 2 +16". Empty where it is unknown.
std::string describe(const Location& location);

}  // namespace wg::capture
