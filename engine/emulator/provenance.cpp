// Finds which object each pointer derives from, without regard to the order of the instructions.
#include <algorithm>

#include "engine/emulator/program.h"

namespace wg::emulator {
namespace {

// A register's source is an object's index, or one of these.
constexpr uint32_t kUnseen = kNone;
constexpr uint32_t kNoObject = kNone - 1;
constexpr uint32_t kSeveral = kNone - 2;

uint32_t either(uint32_t first, uint32_t second) {
  if (first == kUnseen || second == kUnseen) return std::min(first, second);
  return first == second ? first : kSeveral;
}

uint32_t sum(uint32_t first, uint32_t second) {
  if (first == kUnseen || second == kUnseen) return kUnseen;
  return first == kNoObject || second == kNoObject ? std::min(first, second) : kSeveral;
}

class Sources {
 public:
  Sources(Program& program, const Launch& launch) : program_(program), sources_(program.register_count, kUnseen) {
    for (const auto& [reg, bits] : program.constants) sources_[reg] = kNoObject;
    for (uint32_t index = 0; index < program.objects.size(); ++index) {
      if (program.objects[index].pointer != 0) sources_[program.objects[index].pointer] = index;
    }
    for (uint32_t index = 0; index < launch.bindings.size(); ++index) {
      const Binding& binding = launch.bindings[index];
      if (!binding.parameter_offset) continue;
      objects_by_offset_[*binding.parameter_offset] = static_cast<uint32_t>(program.objects.size());
      program.objects.push_back({binding.name, Space::Global, binding.address, binding.size, Type::U8, index});
    }
  }

  uint32_t operator[](Reg reg) const { return sources_[reg]; }

  bool sweep() {
    bool has_changed = false;
    const auto add = [&](Reg reg, uint32_t source) {
      source = either(sources_[reg], source);
      if (reg != 0 && source != sources_[reg]) has_changed = true;
      if (reg != 0) sources_[reg] = source;
    };
    for (const Instruction& at : program_.instructions) {
      add(at.result, source_of(at));
      if (at.op != Op::Custom) continue;
      for (const Operand& result : program_.customs[at.target]->results) add(result.reg, kNoObject);
    }
    return has_changed;
  }

 private:
  uint32_t loaded(const Instruction& at) const {
    const auto base = program_.constants.find(at.a);
    if (at.space != Space::Parameter || bytes_of(at.type) != 8 || base == program_.constants.end()) return kNoObject;
    const auto found = objects_by_offset_.find(base->second + at.immediate);
    return found == objects_by_offset_.end() ? kNoObject : found->second;
  }

  // A mask that clears low bits aligns a pointer. Any other makes a plain number of it.
  uint32_t masked(const Instruction& at) const {
    const auto mask = program_.constants.find(at.b);
    const bool aligns = mask != program_.constants.end() && (mask->second >> (bits_of(at.type) - 1) & 1) != 0;
    return aligns ? sources_[at.a] : kNoObject;
  }

  uint32_t source_of(const Instruction& at) const {
    const uint32_t a = sources_[at.a];
    const uint32_t b = sources_[at.b];
    switch (at.op) {
      case Op::Load: return loaded(at);
      case Op::Move:
      case Op::Convert: return a;
      case Op::Select: return either(a, b);
      case Op::Add:
      case Op::Or:
      case Op::Xor: return sum(a, b);
      case Op::Subtract: return b < kSeveral && a == b ? kNoObject : (b < kNoObject ? kSeveral : sum(a, b));
      case Op::MultiplyAdd: return sources_[at.c];
      case Op::And: return masked(at);
      case Op::Undefined: return kUnseen;
      default: return kNoObject;
    }
  }

  const Program& program_;
  std::vector<uint32_t> sources_;
  std::map<uint64_t, uint32_t> objects_by_offset_;
};

}  // namespace

void attribute_accesses(Program& program, const Launch& launch) {
  Sources sources(program, launch);
  while (sources.sweep()) {
  }
  for (Instruction& at : program.instructions) {
    const bool is_access = at.op == Op::Load || at.op == Op::Store || at.op == Op::Atomic;
    const Custom* custom = at.op == Op::Custom ? program.customs[at.target].get() : nullptr;
    const bool copies = custom != nullptr && custom->flow == Custom::Flow::Memory && !custom->operands.empty();
    if ((!is_access && !copies) || at.object != kNone) continue;
    const uint32_t source = sources[copies ? custom->operands[0].reg : at.a];
    if (source < kSeveral && (at.space == Space::Generic || at.space == program.objects[source].space))
      at.object = source;
  }
}

}  // namespace wg::emulator
