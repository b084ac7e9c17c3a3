// PTX's types and literals, in the emulator's terms.
#pragma once

#include <optional>

#include "engine/emulator/numbers.h"
#include "engine/ptx/syntax.h"

namespace wg::emulator::ptx {

// Thrown for what the emulator lacks. With no words of its own, it stands for the instruction that is being lowered.
struct Lacking {
  std::string what;
};

// A type, which may pack several elements, as .f16x2 does. The untyped .b32 is taken for .u32.
struct Format {
  Type type = Type::U32;
  int count = 1;

  // The type in which all of it is moved.
  Type whole() const { return count == 1 ? type : integer_type(bytes_of(type) * count); }
};

std::optional<Format> format_named(std::string_view word);

// Nothing for an operand that is no number.
std::optional<uint64_t> literal_bits(const PtxOperand& operand, Type type);

}  // namespace wg::emulator::ptx
