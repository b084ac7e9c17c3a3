// The source that a SPIR-V module tells of: by OpLine and OpName, or by NonSemantic.Shader.DebugInfo.
#pragma once

#include "engine/emulator/spirv/context.h"

namespace wg::emulator {

class DebugInfo {
 public:
  // Adds the source files to the program.
  explicit DebugInfo(SpirvContext& context);

  // The instructions that follow come from this one, in an inlined call of its function.
  void set_place(const Spirv& at, uint32_t call);
  // Of a function, a variable or a value. It is empty for what the compiler made up.
  std::string name(uint32_t id) const;
  // Lists a variable or a value under its name, if it has one.
  void name_value(uint32_t id, uint32_t call);
  // For an instruction that the program's results do not depend on. It says whether this is one.
  bool lower_non_semantic(const Spirv& at, uint32_t call);
  // Ends the scope of the call's variables.
  void leave(uint32_t call);

 private:
  struct Position {
    uint32_t file = kNone;
    uint32_t line = 0;
    uint32_t scope = 0;  // These two are of code that the compiler has inlined.
    uint32_t inlined_at = 0;
  };

  bool is_debug(const Spirv& at, uint32_t number) const;
  std::string text_of(uint32_t id) const { return context_.module.definition(id).text(0); }
  uint32_t number_of(uint32_t id) const { return context_.module.integer(id).value_or(0); }
  uint32_t file_of(uint32_t name_id);
  void read(const Spirv& at, Position& position);
  // The DebugFunction that a scope lies in.
  const Spirv& function_of(uint32_t scope) const;
  uint32_t call_of(uint32_t scope, uint32_t inlined_at, uint32_t call, int depth = 0);
  void follow_value(const Spirv& at, uint32_t call);

  SpirvContext& context_;
  uint32_t debug_set_ = 0;
  std::map<std::string, uint32_t> files_;
  uint32_t last_file_ = kNone;
  std::vector<Position> positions_;  // By instruction.
  std::unordered_map<uint32_t, std::string> names_;
  std::map<std::array<uint32_t, 2>, uint32_t> inlined_calls_;
  std::map<std::array<uint32_t, 2>, size_t> followed_variables_;
};

// "OpFAdd", or of an extended instruction its own name: "Sqrt".
std::string opcode_name(const spirv::Module& module, const Spirv& at);

}  // namespace wg::emulator
