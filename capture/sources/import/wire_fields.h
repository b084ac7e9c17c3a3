// Walks the fields of a Protocol Buffers message where it lies. Generated classes would hold all of it in memory.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string_view>

namespace wg::capture {

struct WireDamage : std::runtime_error {
  WireDamage() : std::runtime_error("it is damaged or cut short") {}
};

struct WireField {
  uint64_t number = 0;
  uint64_t bits = 0;       // Of an integer or a double.
  std::string_view bytes;  // Of a text or a message.

  int64_t integer() const { return static_cast<int64_t>(bits); }
};

// Takes the field at the front. Throws WireDamage.
WireField next_wire_field(std::string_view& message);

void for_each_wire_field(std::string_view message, const auto& visit) {
  while (!message.empty()) visit(next_wire_field(message));
}

// The last field of that number, or an empty one.
WireField wire_field(std::string_view message, uint64_t number);

}  // namespace wg::capture
