// Lowers access chains, loads, stores and atomics.
#include <algorithm>

#include "engine/base/error.h"
#include "engine/emulator/spirv/pointers.h"

namespace wg::emulator {
namespace {

using Kind = SpirvType::Kind;

bool is_access_chain(uint32_t op) { return op == spv::OpAccessChain || op == spv::OpInBoundsAccessChain; }

bool is_from_naga(const SpirvContext& context) {
  constexpr uint32_t kNaga = 28;
  return context.words[2] >> 16 == kNaga || context.words[2] == kNaga;
}

// The index as it was before the compiler clamped it, or 0.
uint32_t unclamped(const SpirvContext& context, uint32_t index) {
  constexpr uint32_t kUMin = 38;
  const Spirv& at = context.module.definition(index);
  return is_from_naga(context) && at.op == spv::OpExtInst && at[1] == kUMin ? at[2] : 0;
}

Reg address_of(SpirvContext& context, const Pointer& pointer) {
  if (pointer.offset == 0) return pointer.base;
  return context.emit(Op::Add, Type::U64, pointer.base, context.constant(pointer.offset));
}

// Indices are signed, whatever their type.
void advance(SpirvContext& context, Pointer& pointer, uint32_t index_id, uint64_t stride) {
  const Type index_type = with_sign(context.scalar_of(index_id), true);
  const Type type = pointer.space == Space::Global ? Type::I64 : Type::I32;
  const Reg index = context.convert(type, index_type, context.reg(index_id));
  if (const std::optional<uint64_t> bits = context.known(index)) {
    pointer.offset = static_cast<int64_t>(pointer.offset + to_integer(type, *bits) * stride);
  } else {
    pointer.base = context.emit(Op::MultiplyAdd, with_sign(type, false), index, context.constant(stride), pointer.base);
  }
}

// The object's own bounds show most overruns, but not one that was clamped, or that stays inside the object.
void note_check(SpirvContext& context, Pointer& pointer, uint32_t index_id, uint64_t stride) {
  const SpirvType& array = context.types[pointer.type];
  if (array.kind != Kind::Array || pointer.object == kNone) return;
  const Object& object = context.program.objects[pointer.object];
  const bool is_buffer = pointer.space == Space::Global;
  const uint32_t original = !is_buffer || context.buffer_indices_are_clamped ? unclamped(context, index_id) : 0;
  // An array of one at a block's end is an old way to write an array of any length.
  if (original == 0 && (array.length <= 1 || array.size == object.size)) return;
  const Reg index = context.reg(original != 0 ? original : index_id);
  const Reg start = address_of(context, pointer);
  uint64_t length = array.length;
  if (length == 0 && stride != 0) length = (object.address + object.size - context.known(start).value_or(0)) / stride;
  if (context.known(index).value_or(length) >= length)
    pointer.checks.push_back({index, context.constant(length), start, stride});
}

void index_registers(SpirvContext& context, Pointer& pointer, uint32_t index_id) {
  const Reg index = context.reg(index_id);
  const std::optional<uint64_t> known = context.known(index);
  const Component component = context.types.component(pointer.type, known.value_or(1));
  if (known) {
    for (uint64_t& first : pointer.firsts) first += component.first_scalar;
  } else {
    const uint32_t length = context.types[pointer.type].length;
    std::vector<uint64_t> firsts;
    for (const uint64_t first : pointer.firsts) {
      for (uint32_t step = 0; step < length; ++step) firsts.push_back(first + step * component.first_scalar);
    }
    pointer.firsts = std::move(firsts);
    pointer.choice = context.emit(Op::MultiplyAdd, Type::U32, pointer.choice, context.constant(length), index);
  }
  pointer.type = component.type;
}

void index_into(SpirvContext& context, Pointer& pointer, uint32_t index_id) {
  const SpirvType& outer = context.types[pointer.type];
  if (pointer.kind == Pointer::Kind::Registers) return index_registers(context, pointer, index_id);
  if (pointer.kind == Pointer::Kind::Descriptors) {
    pointer.type = outer.element;
    pointer.element = context.reg(index_id);
    if (context.types[pointer.type].kind == Kind::Structure)
      pointer = point_at_buffer(context, pointer.variable, pointer.type, pointer.element);
    return;
  }
  const uint32_t member = outer.kind == Kind::Structure ? context.literal(index_id) : 1;
  const Component component = context.types.component(pointer.type, member, pointer.layout);
  if (outer.kind == Kind::Structure) {
    pointer.offset += static_cast<int64_t>(component.offset);
    if (context.module.decoration(pointer.type, spv::DecorationVolatile, member)) pointer.flags |= kVolatile;
  } else {
    note_check(context, pointer, index_id, component.offset);
    advance(context, pointer, index_id, component.offset);
  }
  pointer.type = component.type;
  pointer.layout = component.layout;
}

void lower_access_chain(SpirvContext& context, const Spirv& at) {
  Pointer pointer = pointer_of(context, at[0]);
  const bool steps_over_elements = !is_access_chain(at.op);
  if (steps_over_elements) {
    const uint64_t stride = context.type_of(at[0]).stride;
    advance(context, pointer, at[1], stride != 0 ? stride : context.types[pointer.type].size);
  }
  for (const uint32_t index : at.from(steps_over_elements ? 2 : 1)) index_into(context, pointer, index);
  context.define(at, std::move(pointer));
}

void add_checks(SpirvContext& context, const Pointer& pointer) {
  for (const Pointer::Check& check : pointer.checks) {
    context.add({.op = Op::CheckIndex,
                 .space = pointer.space,
                 .flags = kHidden,
                 .a = check.index,
                 .b = check.length,
                 .c = check.start,
                 .object = pointer.object,
                 .immediate = static_cast<int64_t>(check.stride)});
  }
}

// With the instruction's memory operands.
Pointer pointer_for_access(SpirvContext& context, uint32_t id, uint32_t operands) {
  Pointer pointer = pointer_of(context, id);
  if ((operands & spv::MemoryAccessVolatileMask) != 0) pointer.flags |= kVolatile;
  return pointer;
}

void lower_array_length(SpirvContext& context, const Spirv& at) {
  Pointer pointer = pointer_of(context, at[0]);
  const Component array = context.types.component(pointer.type, at[1]);
  pointer.offset += static_cast<int64_t>(array.offset);
  const Reg bytes = context.emit(Op::Subtract, Type::I64, pointer.end, address_of(context, pointer));
  const Reg stride = context.constant(context.types[array.type].stride);
  const Reg length = context.emit(Op::Divide, Type::I64, context.emit(Op::Maximum, Type::I64, bytes, 0), stride);
  context.define(at, Regs{context.convert(Type::U32, Type::I64, length)});
}

std::optional<Combine> combine_of(uint32_t op) {
  switch (op) {
    case spv::OpAtomicExchange: return Combine::Exchange;
    case spv::OpAtomicCompareExchange:
    case spv::OpAtomicCompareExchangeWeak: return Combine::CompareExchange;
    case spv::OpAtomicIIncrement:
    case spv::OpAtomicIDecrement:
    case spv::OpAtomicIAdd:
    case spv::OpAtomicISub:
    case spv::OpAtomicFAddEXT: return Combine::Add;
    case spv::OpAtomicSMin:
    case spv::OpAtomicUMin:
    case spv::OpAtomicFMinEXT: return Combine::Minimum;
    case spv::OpAtomicSMax:
    case spv::OpAtomicUMax:
    case spv::OpAtomicFMaxEXT: return Combine::Maximum;
    case spv::OpAtomicAnd: return Combine::And;
    case spv::OpAtomicOr: return Combine::Or;
    case spv::OpAtomicXor: return Combine::Xor;
    default: return std::nullopt;
  }
}

Pointer pointer_for_atomic(SpirvContext& context, const Spirv& at) {
  constexpr uint32_t kOrderings = uint32_t{spv::MemorySemanticsAcquireMask} | spv::MemorySemanticsReleaseMask |
                                  spv::MemorySemanticsAcquireReleaseMask |
                                  spv::MemorySemanticsSequentiallyConsistentMask;
  Pointer pointer = pointer_of(context, at[0]);
  pointer.flags |= kCoherent;
  if ((context.literal(at[2]) & kOrderings) != 0) pointer.flags |= kOrders;
  return pointer;
}

void lower_atomic(SpirvContext& context, const Spirv& at, Combine how) {
  const Pointer pointer = pointer_for_atomic(context, at);
  if (pointer.kind != Pointer::Kind::Memory) throw bad_input("the SPIR-V has an atomic on a thread's own variable");
  const Type type = with_sign(context.types[at.type].scalar, at.op == spv::OpAtomicSMin || at.op == spv::OpAtomicSMax);
  Instruction atomic = access_through(pointer, Op::Atomic, type);
  atomic.mode = mode_of(how);
  if (at.op == spv::OpAtomicIIncrement || at.op == spv::OpAtomicIDecrement) {
    atomic.b = context.constant(at.op == spv::OpAtomicIIncrement ? 1 : low_bits(bits_of(type)));
  } else if (how == Combine::CompareExchange) {
    atomic.b = context.reg(at[4]);
    atomic.c = context.reg(at[5]);
  } else {
    atomic.b = at.op == spv::OpAtomicISub ? context.emit(Op::Negate, type, context.reg(at[3])) : context.reg(at[3]);
  }
  add_checks(context, pointer);
  context.define(at, Regs{context.compute(atomic)});
}

void lower_load(SpirvContext& context, const Spirv& at) {
  const Pointer pointer = pointer_for_access(context, at[0], at[1]);
  // An image's value is its descriptor.
  if (pointer.kind == Pointer::Kind::Descriptors) return context.define(at, pointer);
  context.define(at, load(context, pointer));
}

}  // namespace

bool clamps_buffer_indices(const SpirvContext& context) {
  bool has_clamp = false;
  for (const Spirv& at : context.module.instructions()) {
    if (!is_access_chain(at.op) || context.module.definition(at.type)[0] != spv::StorageClassStorageBuffer) continue;
    for (const uint32_t index : at.from(1)) {
      if (context.module.definition(index).op == spv::OpConstant) continue;
      if (unclamped(context, index) == 0) return false;
      has_clamp = true;
    }
  }
  return has_clamp;
}

Pointer pointer_of(SpirvContext& context, uint32_t id) {
  if (const SpirvValue& value = context.value(id); value.pointer) return *value.pointer;
  const SpirvType& type = context.type_of(id);
  const Space space = type.storage_class == spv::StorageClassWorkgroup ? Space::Shared : Space::Global;
  return {.type = type.element, .space = space, .base = context.reg(id)};
}

Instruction access_through(const Pointer& pointer, Op op, Type type, uint64_t offset) {
  return {.op = op,
          .type = type,
          .space = pointer.space,
          .flags = pointer.flags,
          .a = pointer.base,
          .guard = pointer.guard,
          .object = pointer.object,
          .immediate = static_cast<int64_t>(pointer.offset + offset)};
}

Regs load(SpirvContext& context, const Pointer& pointer) {
  const std::vector<Scalar> scalars = context.types.scalars(pointer.type, pointer.layout);
  Regs value;
  if (pointer.kind != Pointer::Kind::Registers) {
    add_checks(context, pointer);
    for (const Scalar& scalar : scalars)
      value.push_back(context.compute(access_through(pointer, Op::Load, scalar.type, scalar.offset)));
    return value;
  }
  for (size_t index = 0; index < scalars.size(); ++index) {
    // It is a copy, since the variable may change before the value is used.
    value.push_back(context.emit(Op::Move, scalars[index].type, pointer.registers.at(pointer.firsts.at(0) + index)));
  }
  for (size_t choice = 1; choice < pointer.firsts.size(); ++choice) {
    const Reg is_chosen = context.compare(Type::U32, kEqual, pointer.choice, context.constant(choice));
    for (size_t index = 0; index < scalars.size(); ++index) {
      const Reg other = pointer.registers.at(pointer.firsts[choice] + index);
      value[index] = context.select(scalars[index].type, is_chosen, other, value[index]);
    }
  }
  return value;
}

void store(SpirvContext& context, const Pointer& pointer, const Regs& value) {
  const std::vector<Scalar> scalars = context.types.scalars(pointer.type, pointer.layout);
  if (pointer.kind != Pointer::Kind::Registers) {
    add_checks(context, pointer);
    for (size_t index = 0; index < scalars.size(); ++index)
      context.add(access_through(pointer, Op::Store, scalars[index].type, scalars[index].offset)).b = value.at(index);
    return;
  }
  for (size_t choice = 0; choice < pointer.firsts.size(); ++choice) {
    const bool is_certain = pointer.firsts.size() == 1;
    const Reg is_chosen = is_certain ? 0 : context.compare(Type::U32, kEqual, pointer.choice, context.constant(choice));
    for (size_t index = 0; index < scalars.size(); ++index) {
      const Reg target = pointer.registers.at(pointer.firsts[choice] + index);
      if (context.known(target)) throw bad_input("the SPIR-V stores to a built-in variable");
      context.move(scalars[index].type, target, value.at(index), is_chosen);
    }
  }
}

bool lower_memory(SpirvContext& context, const Spirv& at) {
  if (const std::optional<Combine> how = combine_of(at.op)) {
    lower_atomic(context, at, *how);
    return true;
  }
  switch (at.op) {
    case spv::OpAccessChain:
    case spv::OpInBoundsAccessChain:
    case spv::OpPtrAccessChain:
    case spv::OpInBoundsPtrAccessChain: lower_access_chain(context, at); break;
    case spv::OpLoad: lower_load(context, at); break;
    case spv::OpStore: store(context, pointer_for_access(context, at[0], at[2]), context.regs(at[1])); break;
    case spv::OpCopyMemory:
      store(context, pointer_of(context, at[0]), load(context, pointer_of(context, at[1])));
      break;
    case spv::OpAtomicLoad: context.define(at, load(context, pointer_for_atomic(context, at))); break;
    case spv::OpAtomicStore: store(context, pointer_for_atomic(context, at), context.regs(at[3])); break;
    case spv::OpArrayLength: lower_array_length(context, at); break;
    case spv::OpMemoryBarrier: context.add({.op = Op::Fence}); break;
    case spv::OpControlBarrier:
      if (context.literal(at[0]) == spv::ScopeSubgroup) {
        context.add({.op = Op::Converge, .flags = kOrders});
      } else {
        context.add({.op = Op::Barrier, .flags = kAligned});
      }
      break;
    default: return false;
  }
  return true;
}

}  // namespace wg::emulator
