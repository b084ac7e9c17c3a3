#include "engine/emulator/program.h"

#include <algorithm>

namespace wg::emulator {

Reg Builder::constant(uint64_t bits) {
  const auto [found, is_new] = registers_of_constants_.try_emplace(bits);
  if (is_new) {
    found->second = new_register();
    program.constants[found->second] = bits;
  }
  return found->second;
}

uint32_t Builder::add_object(Object object) {
  object.pointer = new_register();
  program.constants[object.pointer] = object.address;
  program.objects.push_back(std::move(object));
  return static_cast<uint32_t>(program.objects.size() - 1);
}

void Builder::lacks(const std::string& what) {
  if (std::ranges::count(program.unsupported, what) == 0) program.unsupported.push_back(what);
}

void Builder::set_place(Place place) { program.places.push_back(std::move(place)); }

Instruction& Builder::add(Instruction instruction) {
  instruction.place = static_cast<uint32_t>(program.places.size() - 1);
  return program.instructions.emplace_back(instruction);
}

Reg Builder::compute(Instruction instruction) {
  instruction.result = new_register();
  return add(instruction).result;
}

Reg Builder::compute(Op op, Type type, Reg a, Reg b, Reg c) {
  return compute({.op = op, .type = type, .a = a, .b = b, .c = c});
}

uint32_t Builder::add_function(LaneFunction function) {
  auto found = std::ranges::find(program.functions, function);
  if (found == program.functions.end()) found = program.functions.insert(found, function);
  return static_cast<uint32_t>(found - program.functions.begin());
}

uint32_t Builder::add_custom(std::shared_ptr<const Custom> custom) {
  program.customs.push_back(std::move(custom));
  return static_cast<uint32_t>(program.customs.size() - 1);
}

std::vector<Operand> operands_of(const Program& program, const Instruction& instruction) {
  const Operand a{instruction.a, instruction.type};
  const Operand b{instruction.b, instruction.type};
  const Operand c{instruction.c, instruction.type};
  const Operand address{a.reg, Type::U64};
  switch (instruction.op) {
    case Op::Nop:
    case Op::Undefined:
    case Op::Builtin:
    case Op::Fence:
    case Op::Jump:
    case Op::Exit:
    case Op::Trap: return {};
    case Op::Move:
    case Op::Negate:
    case Op::Absolute:
    case Op::Not:
    case Op::CountOnes:
    case Op::HighestOne:
    case Op::LowestOne:
    case Op::ReverseBits:
    case Op::Reduce: return {a};
    case Op::Select: return {a, b, {c.reg, Type::Bool}};
    case Op::MultiplyAdd:
    case Op::Function: return {a, b, c};
    case Op::Convert: return {{a.reg, instruction.from}};
    case Op::Math:
      switch (static_cast<Math>(instruction.mode)) {
        case Math::Ldexp: return {a, {b.reg, Type::I32}};
        case Math::Pow:
        case Math::Atan2:
        case Math::CopySign: return {a, b};
        default: return {a};
      }
    case Op::ShiftLeft:
    case Op::ShiftRight:
    case Op::Shuffle: return {a, {b.reg, Type::U32}};
    case Op::Extract: return {a, {b.reg, Type::U32}, {c.reg, Type::U32}};
    case Op::Load:
    case Op::Converge: return {address};
    case Op::Store: return {address, b};
    case Op::Atomic:
      if (instruction.mode == mode_of(Combine::CompareExchange)) return {address, b, c};
      return {address, b};
    case Op::CheckIndex: return {address, {b.reg, Type::U64}, {c.reg, Type::U64}};
    case Op::Ballot: return {{a.reg, Type::Bool}};
    case Op::Barrier: return {{a.reg, Type::U32}, {b.reg, Type::U32}};
    case Op::Custom: return program.customs[instruction.target]->operands;
    default: return {a, b};
  }
}

std::vector<Operand> results_of(const Program& program, const Instruction& instruction) {
  if (instruction.op == Op::Custom) return program.customs[instruction.target]->results;
  if (instruction.result == 0) return {};
  switch (instruction.op) {
    case Op::Compare: return {{instruction.result, Type::Bool}};
    case Op::Ballot: return {{instruction.result, Type::U64}};
    case Op::HighestOne:
    case Op::LowestOne: return {{instruction.result, Type::I32}};
    default: return {{instruction.result, instruction.type}};
  }
}

}  // namespace wg::emulator
