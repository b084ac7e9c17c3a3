#include "engine/emulator/spirv/context.h"

#include "engine/base/error.h"
#include "engine/emulator/arithmetic.h"

namespace wg::emulator {

const SpirvValue& SpirvContext::value(uint32_t id) const {
  const auto found = values.find(id);
  if (found == values.end()) throw bad_input("the SPIR-V uses %{}, which has no value", id);
  return found->second;
}

Regs SpirvContext::regs(uint32_t id) {
  const SpirvValue& held = value(id);
  if (!held.pointer) return held.regs;
  if (held.pointer->kind != Pointer::Kind::Memory) lacks("pointers to variables or images that are chosen at run time");
  if (held.pointer->offset == 0) return {held.pointer->base};
  return {emit(Op::Add, Type::U64, held.pointer->base, constant(held.pointer->offset))};
}

uint32_t SpirvContext::literal(uint32_t id) {
  const std::optional<uint64_t> bits = known(reg(id));
  if (!bits) throw bad_input("the SPIR-V uses %{} as a constant, which it is not", id);
  return static_cast<uint32_t>(*bits);
}

void SpirvContext::define(const Spirv& at, Regs regs) {
  if (regs.size() != types[at.type].scalar_count) throw bad_input("the SPIR-V's %{} does not fit its type", at.result);
  values[at.result] = {std::move(regs)};
}

void SpirvContext::define(const Spirv& at, Pointer pointer) { values[at.result] = {{}, std::move(pointer)}; }

Regs SpirvContext::new_registers(uint32_t type) {
  Regs made(types.scalars(type).size());
  for (Reg& one : made) one = new_register();
  return made;
}

std::optional<uint64_t> SpirvContext::known(Reg reg) const {
  const auto found = program.constants.find(reg);
  return found == program.constants.end() ? std::nullopt : std::optional(found->second);
}

void SpirvContext::check_length() const {
  constexpr size_t kMostItems = 4'000'000;
  if (program.places.size() + program.instructions.size() + program.register_count > kMostItems)
    throw bad_input("the kernel is too long to emulate, once its calls are inlined");
}

Reg SpirvContext::emit(Instruction instruction) {
  check_length();
  const std::optional<uint64_t> a = known(instruction.a);
  const std::optional<uint64_t> b = known(instruction.b);
  const std::optional<uint64_t> c = known(instruction.c);
  if (instruction.op == Op::Select && c) return *c != 0 ? instruction.a : instruction.b;
  if (is_arithmetic(instruction.op) && a && b && c) {
    const uint64_t bits = evaluate(instruction, *a, *b, *c);
    // A NaN that is made here is left for the checks to see.
    if (!is_in_function || is_finite(instruction.type, bits)) return constant(bits);
  }
  return compute(instruction);
}

Reg SpirvContext::convert(Type to, Type from, Reg a, Rounding rounding) {
  const bool only_widens = !is_float(to) && !is_float(from) && !is_signed(from) && bytes_of(to) >= bytes_of(from);
  if (to == from || only_widens) return a;
  return emit({.op = Op::Convert, .type = to, .from = from, .rounding = rounding, .a = a});
}

Reg SpirvContext::compare(Type type, int relations, Reg a, Reg b) {
  return emit({.op = Op::Compare, .type = type, .mode = static_cast<uint8_t>(relations), .a = a, .b = b});
}

Reg SpirvContext::math(Math function, Type type, Reg a, Reg b) {
  return emit({.op = Op::Math, .type = type, .mode = mode_of(function), .a = a, .b = b});
}

Reg SpirvContext::dot(Type type, const Regs& a, const Regs& b) {
  Reg sum = emit(Op::Multiply, type, a.at(0), b.at(0));
  for (size_t index = 1; index < a.size(); ++index) sum = emit(Op::MultiplyAdd, type, a[index], b.at(index), sum);
  return sum;
}

Regs SpirvContext::repack(const Regs& parts, Type from, Type to) {
  const int from_bits = 8 * bytes_of(from);
  const int to_bits = 8 * bytes_of(to);
  if (from_bits == to_bits) return parts;
  Regs packed;
  for (size_t index = 0; index < parts.size(); ++index) {
    if (from_bits > to_bits) {
      for (int bit = 0; bit < from_bits; bit += to_bits)
        packed.push_back(
            emit(Op::Extract, integer_type(bytes_of(from)), parts[index], constant(bit), constant(to_bits)));
    } else if (const int bit = static_cast<int>(index) * from_bits % to_bits; bit == 0) {
      packed.push_back(parts[index]);
    } else {
      packed.back() = emit({.op = Op::Insert,
                            .type = integer_type(bytes_of(to)),
                            .mode = static_cast<uint8_t>(from_bits),
                            .a = packed.back(),
                            .b = parts[index],
                            .immediate = bit});
    }
  }
  return packed;
}

void SpirvContext::move(Type type, Reg to, Reg from, Reg guard) {
  add({.op = Op::Move, .type = type, .result = to, .a = from, .guard = guard});
}

}  // namespace wg::emulator
