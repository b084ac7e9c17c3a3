#include "capture/code/debugger/names.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace wg::debugger {

using namespace emulator;
using Role = NamedValue::Role;

namespace {

uint64_t element_of(const Operand& operand, uint64_t bits, int element) {
  return bits >> (element * bits_of(operand.type)) & low_bits(bits_of(operand.type));
}

}  // namespace

std::string_view name_of(Role role) {
  constexpr std::array<std::string_view, 5> kNames{"read", "set", "written", "operand", "result"};
  return kNames.at(static_cast<size_t>(role));
}

std::string format_register(const Operand& operand, uint64_t bits) {
  // So large a number is nearly always an address.
  if (operand.type == Type::U64 && bits >> 40 != 0) return fmt::format("{:#x}", bits);
  std::vector<std::string> elements;
  for (int i = 0; i < operand.count; ++i) elements.push_back(format_value(operand.type, element_of(operand, bits, i)));
  return elements.size() == 1 ? elements[0] : fmt::format("({})", fmt::join(elements, ", "));
}

bool is_finite(const Operand& operand, uint64_t bits) {
  for (int i = 0; i < operand.count; ++i) {
    if (!is_finite(operand.type, element_of(operand, bits, i))) return false;
  }
  return true;
}

bool is_in_scope(const Program& program, const Variable& variable, Pc pc) {
  return pc >= variable.first && pc < variable.end &&
         (variable.call == kNone || variable.call == program.place_of(pc).call);
}

Names::Names(const Program& program, bool is_ptx) : program_(program), is_ptx_(is_ptx) {
  for (const Variable& variable : program.variables) {
    for (const Variable::Part& part : variable.parts) holders_.insert({part.value.reg, {&variable, &part}});
  }
}

const Names::Holder* Names::holder_of(Reg reg, Pc pc) const {
  const Holder* found = nullptr;
  for (auto [entry, end] = holders_.equal_range(reg); entry != end; ++entry) {
    // A function also sets its caller's variables, through parameters.
    if (found == nullptr || is_in_scope(program_, *entry->second.variable, pc)) found = &entry->second;
  }
  return found;
}

NamedValue Names::name_register(Role role, Operand operand, uint64_t bits, const Trace& trace, size_t index) const {
  std::string name;
  if (const Holder* holder = holder_of(operand.reg, trace.instructions[index].pc)) {
    name = holder->variable->name + holder->part->suffix;
    // PTX declares most registers as mere bits, so an instruction's float type says more.
    if (!is_float(operand.type)) operand = holder->part->value;
  }
  return {role, std::move(name), format_register(operand, bits), is_finite(operand, bits), index, operand.reg};
}

// Unoptimised code loads a variable into a register just before each use.
std::string Names::name_of_copy(const Trace& trace, Reg reg, size_t index) const {
  constexpr size_t kMostDistance = 32;
  for (size_t earlier = index; earlier-- > 0 && index - earlier < kMostDistance;) {
    const Pc pc = trace.instructions[earlier].pc;
    const Instruction& instruction = program_.instructions[pc];
    if (instruction.result != reg || reg == 0) continue;
    const Holder* holder = instruction.op == Op::Move ? holder_of(instruction.a, pc) : nullptr;
    return holder == nullptr ? "" : holder->variable->name + holder->part->suffix;
  }
  return "";
}

std::string Names::describe(const MemoryUse& use, Pc pc) const {
  // The object that the access is meant for, also where it strays out of it.
  const uint32_t meant = program_.instructions[pc].object;
  const auto holds_it = [&](const Object& object) { return object.space == use.space && object.holds(use.address, 1); };
  const auto object =
      meant != kNone ? program_.objects.begin() + meant : std::ranges::find_if(program_.objects, holds_it);
  if (object == program_.objects.end()) {
    constexpr std::array<std::string_view, 5> kSpaces{"global", "shared", "private", "parameter", "generic"};
    return fmt::format("{} {:#x}", kSpaces.at(static_cast<size_t>(use.space)), use.address);
  }
  const auto offset = static_cast<int64_t>(use.address - object->address);
  if (object->path && object->holds(use.address, use.size)) return object->path(offset);
  if (offset == 0 && object->size == use.size) return object->name;
  const int64_t width = object->element == Type::U8 ? use.size : bytes_of(object->element);
  const std::string element = offset % width == 0 ? fmt::format("{}[{}]", object->name, offset / width)
                                                  : fmt::format("{} + {} bytes", object->name, offset);
  return object->holds(use.address, use.size) ? element : element + " (out of bounds)";
}

std::optional<NamedValue> Names::name_access(const Trace& trace, size_t index) const {
  const Executed& executed = trace.instructions[index];
  if (executed.memory.size == 0) return std::nullopt;
  const Trace::Registers& registers = trace.registers_of(index);
  const bool is_read = executed.memory.kind != Access::Kind::Write;
  // A store's first operand is its address.
  if (is_read ? registers.results.empty() : registers.operands.size() < 2) return std::nullopt;
  Operand operand = is_read ? registers.results[0] : registers.operands[1];
  const uint64_t bits = is_read ? trace.result(index, 0) : trace.operand(index, 1);
  const uint32_t object = program_.instructions[executed.pc].object;
  if (is_ptx_ && object != kNone && !is_float(operand.type)) {
    const Type element = program_.objects[object].element;
    const int count = bytes_of(operand.type) * operand.count / bytes_of(element);
    if (is_float(element) && count > 0) operand = {operand.reg, element, static_cast<uint8_t>(count)};
  }
  return NamedValue{is_read ? Role::Read : Role::Written,
                    describe(executed.memory, executed.pc),
                    format_register(operand, bits),
                    is_finite(operand, bits),
                    index,
                    operand.reg};
}

std::vector<NamedValue> Names::effects(const Trace& trace, const Step& step) const {
  std::vector<NamedValue> effects;
  std::optional<NamedValue> last_result;
  for (size_t index = step.first; index < step.end; ++index) {
    const Pc pc = trace.instructions[index].pc;
    const bool is_hidden = program_.instructions[pc].has(kHidden);
    const bool is_plumbing = is_hidden || (is_ptx_ && trace.instructions[index].memory.space == Space::Parameter);
    if (auto access = is_plumbing ? std::nullopt : name_access(trace, index)) effects.push_back(std::move(*access));
    const std::vector<Operand>& results = trace.registers_of(index).results;
    for (size_t i = 0; i < results.size() && program_.instructions[pc].op != Op::Undefined; ++i) {
      NamedValue result = name_register(Role::Set, results[i], trace.result(index, i), trace, index);
      // A line sets dozens of PTX's registers, whose names mean nothing to its author.
      if (!result.name.empty() && !is_ptx_) {
        effects.push_back(std::move(result));
      } else if (!is_hidden) {
        result.role = Role::Result;
        last_result = std::move(result);
      }
    }
  }
  if (effects.empty() && last_result) effects.push_back(std::move(*last_result));
  return effects;
}

std::vector<NamedValue> Names::registers(const Trace& trace, size_t index) const {
  const Trace::Registers& registers = trace.registers_of(index);
  std::vector<NamedValue> values;
  for (size_t i = 0; i < registers.operands.size(); ++i)
    values.push_back(name_register(Role::Operand, registers.operands[i], trace.operand(index, i), trace, index));
  for (NamedValue& operand : values) {
    if (operand.name.empty()) operand.name = name_of_copy(trace, operand.reg, index);
  }
  if (const Executed& executed = trace.instructions[index]; executed.memory.size != 0 && !values.empty()) {
    values[0].name.clear();
    values[0].value = "&" + describe(executed.memory, executed.pc);
  }
  for (size_t i = 0; i < registers.results.size(); ++i)
    values.push_back(name_register(Role::Result, registers.results[i], trace.result(index, i), trace, index));
  return values;
}

}  // namespace wg::debugger
