// Gives each SPIR-V variable its place: registers, shared or private memory, the push constants, or a binding.
#include <algorithm>

#include "engine/base/error.h"
#include "engine/emulator/spirv/paths.h"
#include "engine/emulator/spirv/pointers.h"
#include "engine/emulator/workgroup.h"

namespace wg::emulator {
namespace {

using Kind = SpirvType::Kind;

// Gives the start and the end of the buffer at each lane's element of an array of descriptors.
class DescriptorLookup : public Custom {
 public:
  explicit DescriptorLookup(std::map<uint32_t, uint32_t> bindings) : bindings_(std::move(bindings)) {}

  Status run(Subgroup& subgroup, Mask lanes) const override {
    const Launch& launch = subgroup.workgroup().launch();
    for_each_lane(lanes, [&](int lane) {
      const auto found = bindings_.find(static_cast<uint32_t>(subgroup[operands[0].reg][lane]));
      const Binding* binding = found == bindings_.end() ? nullptr : &launch.bindings[found->second];
      subgroup[results[0].reg][lane] = binding == nullptr ? 0 : binding->address;
      subgroup[results[1].reg][lane] = binding == nullptr ? 0 : binding->address + binding->size;
    });
    return Status::Done;
  }

 private:
  std::map<uint32_t, uint32_t> bindings_;
};

Regs per_axis(const auto& compute) { return {compute(0), compute(1), compute(2)}; }

Regs subgroup_mask(SpirvContext& context, uint32_t builtin) {
  const Reg lane = context.builtin(Builtin::Lane);
  const Reg equal = context.emit(Op::ShiftLeft, Type::U64, context.constant(1), lane);
  const Reg less = context.emit(Op::Subtract, Type::U64, equal, context.constant(1));
  const Reg at_most = context.emit(Op::Or, Type::U64, less, equal);
  const Reg all = context.constant(low_bits(static_cast<int>(context.launch.subgroup_size)));
  Reg mask = equal;
  if (builtin == spv::BuiltInSubgroupLtMask) mask = less;
  if (builtin == spv::BuiltInSubgroupLeMask) mask = at_most;
  if (builtin == spv::BuiltInSubgroupGtMask) mask = context.emit(Op::Xor, Type::U64, all, at_most);
  if (builtin == spv::BuiltInSubgroupGeMask) mask = context.emit(Op::Xor, Type::U64, all, less);
  Regs words = context.repack({mask}, Type::U64, Type::U32);
  words.resize(4);
  return words;
}

Regs builtin_value(SpirvContext& context, uint32_t builtin) {
  const Dim3& block = context.program.block;
  const uint32_t width = context.launch.subgroup_size;
  const auto local = [&](int axis) { return context.builtin(static_cast<Builtin>(mode_of(Builtin::LocalX) + axis)); };
  const auto group = [&](int axis) {
    return context.builtin(static_cast<Builtin>(mode_of(Builtin::WorkgroupX) + axis));
  };
  switch (builtin) {
    case spv::BuiltInLocalInvocationId: return per_axis(local);
    case spv::BuiltInWorkgroupId: return per_axis(group);
    case spv::BuiltInGlobalInvocationId:
      return per_axis([&](int axis) {
        const Reg workgroup = group(axis);
        return context.emit(Op::MultiplyAdd, Type::U32, workgroup, context.constant(block[axis]), local(axis));
      });
    case spv::BuiltInNumWorkgroups:
      return per_axis([&](int axis) { return context.constant(context.launch.grid[axis]); });
    case spv::BuiltInWorkgroupSize: return per_axis([&](int axis) { return context.constant(block[axis]); });
    case spv::BuiltInLocalInvocationIndex: return {context.builtin(Builtin::LocalIndex)};
    case spv::BuiltInSubgroupSize: return {context.constant(width)};
    case spv::BuiltInNumSubgroups: return {context.constant((count_of(block) + width - 1) / width)};
    case spv::BuiltInSubgroupId: return {context.builtin(Builtin::Subgroup)};
    case spv::BuiltInSubgroupLocalInvocationId: return {context.builtin(Builtin::Lane)};
    case spv::BuiltInSubgroupEqMask:
    case spv::BuiltInSubgroupGeMask:
    case spv::BuiltInSubgroupGtMask:
    case spv::BuiltInSubgroupLeMask:
    case spv::BuiltInSubgroupLtMask: return subgroup_mask(context, builtin);
    case spv::BuiltInDeviceIndex: return {0};
    default: context.lacks(fmt::format("the built-in variable numbered {}", builtin)); return {};
  }
}

Pointer point_at_object(SpirvContext& context, uint32_t index, uint32_t type) {
  const Object& object = context.program.objects[index];
  return {.type = type,
          .space = object.space,
          .base = object.pointer,
          .object = index,
          .end = context.constant(object.address + object.size),
          .flags = kRobust};
}

Pointer allocate(SpirvContext& context, const std::string& name, Space space, uint32_t type_id) {
  constexpr uint64_t kAlignment = 16;
  constexpr uint64_t kMostVariableBytes = 16 << 20;
  const SpirvType& type = context.types[type_id];
  uint32_t& used = space == Space::Shared ? context.program.shared_bytes : context.program.private_bytes;
  // Shared blocks all lie over one another.
  const bool is_aliased = space == Space::Shared && context.module.decoration(type_id, spv::DecorationBlock);
  const uint64_t address = is_aliased ? 0 : (used + kAlignment - 1) / kAlignment * kAlignment;
  if (address + type.size > kMostVariableBytes) throw bad_input("the variable '{}' is too large to emulate", name);
  used = std::max(used, static_cast<uint32_t>(address + type.size));
  Object object{name, space, address, type.size, type.scalar};
  object.path = path_into(context, name, type_id);
  return point_at_object(context, context.add_object(object), type_id);
}

Pointer place_variable(SpirvContext& context, const Spirv& at, const std::string& name) {
  const uint32_t type_id = context.types[at.type].element;
  const SpirvType& type = context.types[type_id];
  switch (at[0]) {
    case spv::StorageClassInput: {
      Regs value = builtin_value(context, context.module.decoration(at.result, spv::DecorationBuiltIn).value_or(kNone));
      if (type.scalar == Type::U64 && value.size() == 4) value = context.repack(value, Type::U32, Type::U64);
      value.resize(context.types.scalars(type_id).size());
      return {Pointer::Kind::Registers, type_id, value};
    }
    case spv::StorageClassFunction:
    case spv::StorageClassPrivate:
      if (type.has_array) return allocate(context, name, Space::Private, type_id);
      return {Pointer::Kind::Registers, type_id, context.new_registers(type_id)};
    case spv::StorageClassWorkgroup: return allocate(context, name, Space::Shared, type_id);
    case spv::StorageClassPushConstant: {
      Object pushed{name, Space::Parameter, 0, context.launch.parameters.size(), type.scalar};
      pushed.path = path_into(context, name, type_id);
      return point_at_object(context, context.add_object(pushed), type_id);
    }
    case spv::StorageClassUniform:
    case spv::StorageClassStorageBuffer:
      if (type.kind != Kind::Array) return point_at_buffer(context, at.result, type_id, 0);
      break;
    case spv::StorageClassUniformConstant: break;
    default: context.lacks(fmt::format("the storage class numbered {}", at[0])); break;
  }
  return {.kind = Pointer::Kind::Descriptors, .type = type_id, .variable = at.result};
}

}  // namespace

std::map<uint32_t, uint32_t> bindings_of(const SpirvContext& context, uint32_t variable) {
  const uint32_t set = context.module.decoration(variable, spv::DecorationDescriptorSet).value_or(0);
  const uint32_t number = context.module.decoration(variable, spv::DecorationBinding).value_or(0);
  std::map<uint32_t, uint32_t> found;
  for (uint32_t index = 0; index < context.launch.bindings.size(); ++index) {
    const auto& descriptor = context.launch.bindings[index].descriptor;
    if (descriptor && (*descriptor)[0] == set && (*descriptor)[1] == number) found[(*descriptor)[2]] = index;
  }
  return found;
}

uint32_t object_of(SpirvContext& context, uint32_t variable, uint32_t binding) {
  Object object{context.module.name(variable)};
  object.element = context.types[context.module.pointee_of(variable)].scalar;
  if (binding == kNone) return context.add_object(object);
  const auto [held, is_new] = context.objects_of_bindings.try_emplace(binding);
  if (!is_new) return held->second;
  const Binding& bound = context.launch.bindings[binding];
  // Without names in the code, or as one of an array of descriptors, it has only its offsets.
  const uint32_t block = context.module.pointee_of(variable);
  const bool has_names = !object.name.empty() || !context.module.name(block, 0).empty();
  if (has_names && context.types[block].kind == Kind::Structure) object.path = path_into(context, object.name, block);
  if (!bound.name.empty()) object.name = bound.name;
  object.address = bound.address;
  object.size = bound.size;
  object.binding = binding;
  return held->second = context.add_object(object);
}

Pointer point_at_buffer(SpirvContext& context, uint32_t variable, uint32_t block, Reg element) {
  std::map<uint32_t, uint32_t> bindings = bindings_of(context, variable);
  if (const std::optional<uint64_t> index = context.known(element)) {
    const auto found = bindings.find(static_cast<uint32_t>(*index));
    return point_at_object(context, object_of(context, variable, found == bindings.end() ? kNone : found->second),
                           block);
  }
  Pointer pointer{.type = block, .base = context.new_register(), .end = context.new_register()};
  const auto lookup = std::make_shared<DescriptorLookup>(std::move(bindings));
  lookup->operands = {{element, Type::U32}};
  lookup->results = {{pointer.base, Type::U64}, {pointer.end, Type::U64}};
  context.add({.op = Op::Custom, .flags = kHidden, .target = context.add_custom(lookup)});
  return pointer;
}

void lower_variable(SpirvContext& context, const Spirv& at, const std::string& name) {
  Pointer pointer = place_variable(context, at, name);
  if (context.module.decoration(at.result, spv::DecorationVolatile)) pointer.flags |= kVolatile;
  context.define(at, pointer);
  if (at.operands.size() < 2) return;
  // One thread sets shared memory, and the entry point then waits for it.
  if (at[0] == spv::StorageClassWorkgroup)
    pointer.guard = context.compare(Type::U32, kEqual, context.builtin(Builtin::LocalIndex), 0);
  store(context, pointer, context.regs(at[1]));
  if (at[0] == spv::StorageClassWorkgroup) context.add({.op = Op::Barrier});
}

}  // namespace wg::emulator
