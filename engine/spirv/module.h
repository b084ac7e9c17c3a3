// A SPIR-V module's instructions by id, with its types and constants. No words can make it read out of bounds.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <unordered_map>

#include "engine/spirv/instructions.h"

namespace wg::spirv {

using Specialisation = std::map<uint32_t, std::string>;  // bytes by constant id

class Module {
 public:
  static constexpr uint32_t kWhole = UINT32_MAX;  // in place of a member's number

  // The words must outlive it.
  explicit Module(std::span<const uint32_t> words, Specialisation specialisation = {});

  const std::vector<Instruction>& instructions() const { return instructions_; }
  // An OpNop for an id that has none.
  const Instruction& definition(uint32_t id) const;
  const Instruction& type_of(uint32_t id) const { return definition(definition(id).type); }
  // From its OpFunction to its end.
  std::span<const Instruction> function(uint32_t id) const;
  // Those of compute shaders. An entry point's function is 0 where there is none of that name.
  std::vector<std::string> entry_points() const;
  uint32_t entry_function(std::string_view name) const;
  // The type that a variable or a pointer leads to.
  uint32_t pointee_of(uint32_t pointer) const;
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
  Specialisation specialisation_;
  std::vector<Instruction> instructions_;
  std::unordered_map<uint32_t, size_t> definitions_;
  std::map<std::array<uint32_t, 2>, std::string> names_;
  std::map<std::array<uint32_t, 3>, uint32_t> decorations_;
  mutable std::unordered_map<uint32_t, std::string_view> scalars_;
  mutable std::unordered_map<uint32_t, uint64_t> sizes_;
};

}  // namespace wg::spirv
