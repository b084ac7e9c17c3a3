#include "engine/emulator/spirv/debug_info.h"

#include <fmt/core.h>
#include <spirv-tools/libspirv.h>
#include <spirv/unified1/NonSemanticShaderDebugInfo100.h>

#include "engine/emulator/spirv/glsl.h"

namespace wg::emulator {
namespace {

constexpr int kMostNesting = 64;

// For SPIR-V 1.0, glslang puts its options ahead of the text, and does not count those lines.
void drop_preamble(std::string& text) {
  constexpr std::string_view kEnd = "#line 1\n";
  const size_t end = text.find(kEnd);
  if (text.starts_with("// OpModuleProcessed") && end != std::string::npos) text.erase(0, end + kEnd.size());
}

}  // namespace

std::string opcode_name(const spirv::Module& module, const Spirv& at) {
  switch (at.op) {
    case spv::OpExtInst: {
      const std::string set = module.definition(at[0]).text(0);
      return set == "GLSL.std.450" ? std::string(glsl_function_name(at[1])) : fmt::format("{} {}", set, at[1]);
    }
    case spirv::kOpCooperativeMatrixLoad: return "OpCooperativeMatrixLoadKHR";
    case spirv::kOpCooperativeMatrixStore: return "OpCooperativeMatrixStoreKHR";
    case spirv::kOpCooperativeMatrixMulAdd: return "OpCooperativeMatrixMulAddKHR";
    case spirv::kOpCooperativeMatrixLoadTensor: return "OpCooperativeMatrixLoadTensorNV";
    case spirv::kOpUntypedVariable: return "OpUntypedVariableKHR";
    default: break;
  }
  const std::string_view name = spvOpcodeString(at.op);
  return name == "unknown" ? fmt::format("the SPIR-V instruction numbered {}", at.op) : fmt::format("Op{}", name);
}

DebugInfo::DebugInfo(SpirvContext& context) : context_(context) {
  Position position;
  for (const Spirv& at : context.module.instructions()) {
    read(at, position);
    positions_.push_back(position);
  }
  for (SourceFile& file : context.program.files) drop_preamble(file.text);
}

bool DebugInfo::is_debug(const Spirv& at, uint32_t number) const {
  return at.op == spv::OpExtInst && debug_set_ != 0 && at[0] == debug_set_ && at[1] == number;
}

uint32_t DebugInfo::file_of(uint32_t name_id) {
  std::vector<SourceFile>& files = context_.program.files;
  const auto [found, is_new] = files_.try_emplace(text_of(name_id), files.size());
  if (is_new) files.push_back({found->first});
  return found->second;
}

// A line is kept past the end of its block, since glslang does not repeat it.
void DebugInfo::read(const Spirv& at, Position& position) {
  std::vector<SourceFile>& files = context_.program.files;
  if (at.op == spv::OpExtInstImport && at.text(0) == "NonSemantic.Shader.DebugInfo.100") {
    debug_set_ = at.result;
  } else if (at.op == spv::OpSource && at.operands.size() > 3) {
    last_file_ = file_of(at[2]);
    files[last_file_].text = at.text(3);
  } else if (is_debug(at, NonSemanticShaderDebugInfo100DebugSource) && at.operands.size() > 3) {
    last_file_ = file_of(at[2]);
    if (!text_of(at[3]).empty()) files[last_file_].text = text_of(at[3]);
  } else if (at.op == spv::OpSourceContinued && last_file_ != kNone) {
    files[last_file_].text += at.text(0);
  } else if (is_debug(at, NonSemanticShaderDebugInfo100DebugSourceContinued) && last_file_ != kNone) {
    files[last_file_].text += text_of(at[2]);
  } else if (at.op == spv::OpLine) {
    position.file = file_of(at[0]);
    position.line = at[1];
  } else if (is_debug(at, NonSemanticShaderDebugInfo100DebugLine)) {
    position.file = file_of(context_.module.definition(at[2])[2]);
    position.line = number_of(at[3]);
  } else if (at.op == spv::OpNoLine || is_debug(at, NonSemanticShaderDebugInfo100DebugNoLine)) {
    position.line = 0;
  } else if (at.op == spv::OpFunctionEnd) {
    position = {};
  } else if (is_debug(at, NonSemanticShaderDebugInfo100DebugScope)) {
    position.scope = at[2];
    position.inlined_at = at[3];
  } else if (is_debug(at, NonSemanticShaderDebugInfo100DebugDeclare) ||
             is_debug(at, NonSemanticShaderDebugInfo100DebugFunctionDefinition)) {
    names_[at[3]] = text_of(context_.module.definition(at[2])[2]);
  } else if (is_debug(at, NonSemanticShaderDebugInfo100DebugGlobalVariable)) {
    names_[at[9]] = text_of(at[2]);
  }
}

std::string DebugInfo::name(uint32_t id) const {
  const auto found = names_.find(id);
  if (found != names_.end() && !found->second.empty()) return found->second;
  // glslang appends a function's signature, and copies each argument into a variable called "param".
  const std::string given = context_.module.name(id);
  return given == "param" ? "" : given.substr(0, given.find('('));
}

const Spirv& DebugInfo::function_of(uint32_t scope) const {
  const Spirv* at = &context_.module.definition(scope);
  for (int step = 0; step < kMostNesting && is_debug(*at, NonSemanticShaderDebugInfo100DebugLexicalBlock); ++step)
    at = &context_.module.definition((*at)[5]);
  return *at;
}

uint32_t DebugInfo::call_of(uint32_t scope, uint32_t inlined_at, uint32_t call, int depth) {
  if (inlined_at == 0 || depth > kMostNesting) return call;
  if (const auto found = inlined_calls_.find({call, inlined_at}); found != inlined_calls_.end()) return found->second;
  Program& program = context_.program;
  const Spirv& site = context_.module.definition(inlined_at);
  const uint32_t caller = call_of(site[3], site[4], call, depth + 1);
  const uint32_t file = file_of(context_.module.definition(function_of(site[3])[4])[2]);
  program.places.push_back({file, number_of(site[2]), caller});
  const auto place = static_cast<uint32_t>(program.places.size() - 1);
  program.calls.push_back({text_of(function_of(scope)[2]), place, program.calls[caller].depth + 1});
  return inlined_calls_[{call, inlined_at}] = static_cast<uint32_t>(program.calls.size() - 1);
}

void DebugInfo::set_place(const Spirv& at, uint32_t call) {
  const size_t index = &at - context_.module.instructions().data();
  const Position& position = positions_[index];
  Program& program = context_.program;
  Place place{position.file, position.line, call_of(position.scope, position.inlined_at, call),
              static_cast<uint32_t>(index + 1), opcode_name(context_.module, at)};
  // A function that the compiler added has no lines, and belongs to the line that calls it.
  if (const uint32_t caller = program.calls[place.call].caller; place.line == 0 && caller != kNone) {
    place.file = program.places[caller].file;
    place.line = program.places[caller].line;
  }
  context_.set_place(std::move(place));
}

void DebugInfo::name_value(uint32_t id, uint32_t call) {
  const auto found = context_.values.find(id);
  Variable variable{name(id), call, context_.next_pc()};
  if (variable.name.empty() || found == context_.values.end()) return;
  const auto& [regs, pointer] = found->second;
  const uint32_t type = pointer ? pointer->type : context_.module.definition(id).type;
  if (pointer && pointer->kind != Pointer::Kind::Registers) {
    variable.object = pointer->object;
    const uint32_t op = context_.module.definition(id).op;
    if (variable.object == kNone || (op != spv::OpVariable && op != spv::OpFunctionParameter)) return;
  } else {
    if (pointer && pointer->firsts.size() != 1) return;
    const std::vector<Scalar> scalars = context_.types.scalars(type);
    const std::vector<std::string> suffixes = context_.types.scalar_names(type);
    for (size_t index = 0; index < scalars.size(); ++index) {
      const Reg reg = pointer ? pointer->registers.at(pointer->firsts[0] + index) : regs.at(index);
      variable.parts.push_back({suffixes[index], {reg, scalars[index].type}});
    }
  }
  context_.program.variables.push_back(std::move(variable));
}

// Optimised code has no variable, but says each time which value it would hold. That is copied to registers of its own.
void DebugInfo::follow_value(const Spirv& at, uint32_t call) {
  constexpr size_t kOperandsWithoutIndices = 5;
  const auto value = context_.values.find(at[3]);
  if (at.operands.size() != kOperandsWithoutIndices || value == context_.values.end() || value->second.pointer) return;
  const uint32_t type = context_.module.definition(at[3]).type;
  const std::vector<Scalar> scalars = context_.types.scalars(type);
  std::vector<Variable>& variables = context_.program.variables;
  set_place(at, call);
  call = context_.program.places.back().call;
  const auto [held, is_new] = followed_variables_.try_emplace({call, at[2]}, variables.size());
  if (is_new) {
    variables.push_back({text_of(context_.module.definition(at[2])[2]), call, context_.next_pc()});
    const std::vector<std::string> suffixes = context_.types.scalar_names(type);
    for (size_t index = 0; index < scalars.size(); ++index)
      variables.back().parts.push_back({suffixes[index], {context_.new_register(), scalars[index].type}});
  }
  const std::vector<Variable::Part>& parts = variables[held->second].parts;
  for (size_t index = 0; index < parts.size() && parts.size() == scalars.size(); ++index) {
    const Operand& to = parts[index].value;
    context_.add(
        {.op = Op::Move, .type = to.type, .flags = kHidden, .result = to.reg, .a = value->second.regs.at(index)});
  }
}

bool DebugInfo::lower_non_semantic(const Spirv& at, uint32_t call) {
  if (is_debug(at, NonSemanticShaderDebugInfo100DebugValue)) follow_value(at, call);
  if (at.op == spv::OpExtInst) return text_of(at[0]).starts_with("NonSemantic.");
  constexpr uint32_t kOpAssumeTrue = 5630;
  return at.op == spv::OpLine || at.op == spv::OpNoLine || at.op == spv::OpNop || at.op == kOpAssumeTrue;
}

void DebugInfo::leave(uint32_t call) {
  std::vector<Variable>& variables = context_.program.variables;
  for (auto one = variables.rbegin(); one != variables.rend() && one->call >= call && one->call != kNone; ++one)
    one->end = std::min(one->end, context_.next_pc());
}

}  // namespace wg::emulator
