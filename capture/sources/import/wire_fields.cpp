#include "capture/sources/import/wire_fields.h"

#include <cstring>

namespace wg::capture {
namespace {

uint64_t take_wire_number(std::string_view& message) {
  uint64_t bits = 0;
  for (unsigned shift = 0; !message.empty() && shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(message.front());
    message.remove_prefix(1);
    bits |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return bits;
  }
  throw WireDamage();
}

std::string_view take_wire_bytes(std::string_view& message, uint64_t size) {
  if (size > message.size()) throw WireDamage();
  const std::string_view bytes = message.substr(0, size);
  message.remove_prefix(size);
  return bytes;
}

}  // namespace

WireField next_wire_field(std::string_view& message) {
  enum WireType : uint64_t { Varint = 0, Fixed64 = 1, Delimited = 2, Fixed32 = 5 };
  const uint64_t tag = take_wire_number(message);
  WireField field{.number = tag >> 3U};
  switch (tag & 7U) {
    case Varint: field.bits = take_wire_number(message); break;
    case Fixed64: std::memcpy(&field.bits, take_wire_bytes(message, 8).data(), 8); break;
    case Fixed32: std::memcpy(&field.bits, take_wire_bytes(message, 4).data(), 4); break;
    case Delimited: field.bytes = take_wire_bytes(message, take_wire_number(message)); break;
    default: throw WireDamage();
  }
  return field;
}

WireField wire_field(std::string_view message, uint64_t number) {
  WireField last;
  for_each_wire_field(message, [&](const WireField& field) {
    if (field.number == number) last = field;
  });
  return last;
}

}  // namespace wg::capture
