// A SPIR-V module's instructions by id, with its types and constants. No words can make it read out of bounds.
#pragma once

#include <optional>
#include <unordered_map>

#define SPV_ENABLE_UTILITY_CODE
#include <spirv/unified1/spirv.hpp>

#include "engine/spirv/reflection.h"

namespace wg::layer {

// Newer than the oldest headers that this builds with.
constexpr uint32_t kOpTypeUntypedPointer = 4417;
constexpr uint32_t kOpUntypedVariable = 4418;

struct Instruction {
  uint32_t op = spv::OpNop;
  uint32_t type = 0;
  uint32_t result = 0;
  std::span<const uint32_t> operands;  // after those two, where the opcode is known

  uint32_t operator[](size_t index) const { return index < operands.size() ? operands[index] : 0; }
  std::span<const uint32_t> from(size_t index) const { return operands.subspan(std::min(index, operands.size())); }
  std::string text(size_t index) const;
};

class SpirvIndex {
 public:
  static constexpr uint32_t kWhole = UINT32_MAX;  // in place of a member's number

  SpirvIndex(std::span<const uint32_t> words, const Specialisation& specialisation);

  const std::vector<Instruction>& instructions() const { return instructions_; }
  // An OpNop for an id that has none.
  const Instruction& definition(uint32_t id) const;
  const Instruction& type_of(uint32_t id) const { return definition(definition(id).type); }
  // From its OpFunction to its end.
  std::span<const Instruction> function(uint32_t id) const;
  std::string name(uint32_t id, uint32_t member = kWhole) const;
  std::optional<uint32_t> decoration(uint32_t id, spv::Decoration kind, uint32_t member = kWhole) const;

  // The bytes of a scalar constant, after specialisation, and the value of an integer one.
  std::string bytes_of(const Instruction& constant) const;
  std::optional<uint32_t> integer(uint32_t id, int depth = 0) const;

  // The one scalar type that a type is made of: "f32", "u8", "pointer". Empty if there are several.
  std::string_view scalar_of(uint32_t type, int depth = 0) const;
  // In a block. It is at most 2^32.
  uint64_t size_of(uint32_t type, int depth = 0) const;
  uint64_t member_size(const Instruction& structure, uint32_t member, int depth = 0) const;

 private:
  const Specialisation& specialisation_;
  std::vector<Instruction> instructions_;
  std::unordered_map<uint32_t, size_t> definitions_;
  std::map<std::array<uint32_t, 2>, std::string> names_;
  std::map<std::array<uint32_t, 3>, uint32_t> decorations_;
  mutable std::unordered_map<uint32_t, std::string_view> scalars_;
  mutable std::unordered_map<uint32_t, uint64_t> sizes_;
};

}  // namespace wg::layer
