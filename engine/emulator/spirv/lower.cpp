#include "engine/emulator/spirv/lower.h"

#include <algorithm>
#include <set>

#include "engine/base/error.h"
#include "engine/emulator/spirv/functions.h"
#include "engine/emulator/spirv/pointers.h"

namespace wg::emulator {
namespace {

uint32_t find_entry(const spirv::Module& module, const std::string& name) {
  const std::vector<std::string> entries = module.entry_points();
  const uint32_t function = module.entry_function(entries.size() == 1 ? entries[0] : (name.empty() ? "main" : name));
  if (function == 0) throw bad_input("the SPIR-V has no compute entry point named '{}'", name);
  return function;
}

bool is_type(uint32_t op) {
  return spirv::is_within(op, spv::OpTypeVoid, spv::OpTypeForwardPointer) || op == spv::OpTypeCooperativeMatrixNV ||
         op == spirv::kOpTypeCooperativeMatrix || op == spv::OpTypeAccelerationStructureKHR ||
         op == spv::OpTypeRayQueryKHR;
}

void lower_type(SpirvContext& context, const Spirv& at) {
  std::array<uint32_t, 2> lengths{};
  if (at.op == spv::OpTypeArray) lengths = {context.literal(at[1])};
  if (at.op == spv::OpTypeCooperativeMatrixNV || at.op == spirv::kOpTypeCooperativeMatrix)
    lengths = {context.literal(at[2]), context.literal(at[3])};
  context.types.add(at, lengths, context.launch.subgroup_size);
}

void lower_types_and_constants(SpirvContext& context) {
  for (const Spirv& at : context.module.instructions()) {
    if (at.op == spv::OpFunction) break;
    if (is_type(at.op)) {
      lower_type(context, at);
    } else if (at.op == spv::OpSpecConstantOp) {
      lower_plain(context, {at[0], at.type, at.result, at.from(1), at.words});
    } else if (at.op == spirv::kOpTypeUntypedPointer) {
      context.lacks("untyped pointers");
    } else if (at.op == spv::OpDecorationGroup) {
      context.lacks("decoration groups");
    } else {
      lower_composite(context, at);
    }
  }
}

// A constant that is decorated as the size comes before the execution mode.
Dim3 workgroup_size(SpirvContext& context, uint32_t function) {
  Dim3 size{1, 1, 1};
  for (const Spirv& at : context.module.instructions()) {
    if (at.op == spv::OpExecutionMode && at[0] == function && at[1] == spv::ExecutionModeLocalSize) {
      size = {at[2], at[3], at[4]};
    } else if (at.op == spv::OpExecutionModeId && at[0] == function && at[1] == spv::ExecutionModeLocalSizeId) {
      size = {context.literal(at[2]), context.literal(at[3]), context.literal(at[4])};
    } else if ((at.op == spv::OpConstantComposite || at.op == spv::OpSpecConstantComposite) &&
               context.module.decoration(at.result, spv::DecorationBuiltIn) == spv::BuiltInWorkgroupSize) {
      size = {context.literal(at[0]), context.literal(at[1]), context.literal(at[2])};
    }
  }
  return size;
}

// The operands of the function and of all that it calls.
std::set<uint32_t> ids_used_by(const spirv::Module& module, uint32_t entry) {
  std::set<uint32_t> used{entry};
  for (std::vector<uint32_t> functions{entry}; !functions.empty();) {
    const uint32_t function = functions.back();
    functions.pop_back();
    for (const Spirv& at : module.function(function)) {
      if (at.op == spv::OpLine || at.op == spv::OpSwitch) continue;
      // What follows their first operand may be a literal.
      const bool has_one_id = at.op == spv::OpLoad || at.op == spv::OpCompositeExtract || at.op == spv::OpArrayLength;
      for (const uint32_t id : has_one_id ? at.operands.first(std::min<size_t>(at.operands.size(), 1)) : at.operands) {
        if (used.insert(id).second && module.definition(id).op == spv::OpFunction) functions.push_back(id);
      }
    }
  }
  return used;
}

void lower_globals(SpirvContext& context, DebugInfo& debug, uint32_t function) {
  const std::set<uint32_t> used = ids_used_by(context.module, function);
  for (const Spirv& at : context.module.instructions()) {
    if (at.op == spv::OpFunction) break;
    if (at.op != spv::OpVariable || at[0] == spv::StorageClassOutput || !used.contains(at.result)) continue;
    lower_variable(context, at, debug.name(at.result));
    debug.name_value(at.result, kNone);
  }
  for (Instruction& instruction : context.program.instructions) instruction.flags |= kHidden;
}

void lower_module(SpirvContext& context) {
  const uint32_t function = find_entry(context.module, context.launch.entry);
  lower_types_and_constants(context);
  context.program.block = workgroup_size(context, function);
  context.buffer_indices_are_clamped = clamps_buffer_indices(context);
  DebugInfo debug(context);
  lower_globals(context, debug, function);
  lower_entry_point(context, debug, function);
  if (std::ranges::any_of(context.launch.bindings, [](const Binding& one) { return one.parameter_offset.has_value(); }))
    attribute_accesses(context.program, context.launch);
}

}  // namespace

Program lower_spirv(std::string_view binary, const Launch& launch) {
  const spirv::Words words = spirv::words_of(binary);
  if (!spirv::split(words).is_whole || launch.subgroup_size == 0) throw bad_input("the kernel's SPIR-V is malformed");
  SpirvContext context(words, launch);
  // After an instruction that is not known, what follows may make no sense. It is enough to have named it.
  try {
    lower_module(context);
  } catch (const std::out_of_range&) {
    if (context.program.unsupported.empty()) throw bad_input("the kernel's SPIR-V is malformed");
  } catch (const Error&) {
    if (context.program.unsupported.empty()) throw;
  }
  return std::move(context.program);
}

}  // namespace wg::emulator
