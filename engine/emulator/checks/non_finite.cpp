#include "engine/emulator/checks/non_finite.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "engine/emulator/arithmetic.h"

namespace wg::emulator {
namespace {

using How = NonFiniteOrigin::How;

// A constant has no type, so only the usual spellings count.
std::optional<double> special_constant(uint64_t bits) {
  if (bits >> 16 == (bits & 0xffff)) bits >>= 16;
  for (const Type type : {Type::F16, Type::BF16, Type::F32, Type::F64}) {
    const uint64_t infinity = from_real(type, INFINITY);
    if (bits == infinity || bits == from_real(type, -INFINITY)) return to_real(type, bits);
    const uint64_t quiet_bit = (infinity & -infinity) / 2;
    if (bits == (infinity | quiet_bit) || bits == from_real(type, NAN)) return NAN;
  }
  return std::nullopt;
}

bool only_copies(const Instruction& at) {
  return at.op == Op::Move || at.op == Op::Select || at.op == Op::Shuffle || at.op == Op::Insert ||
         at.op == Op::Undefined;
}

uint64_t element_of(const Operand& operand, uint64_t bits, int index) { return bits >> index * bits_of(operand.type); }

Mask non_finite_lanes(const Operand& result, const uint64_t* values, Mask lanes) {
  constexpr uint32_t kF32Exponent = 0x7f800000;
  Mask found = 0;
  if (result.type == Type::F32 && result.count == 1) {
    for_each_lane(lanes, [&](int lane) { found |= Mask{(values[lane] & kF32Exponent) == kF32Exponent} << lane; });
    return found;
  }
  for (int index = 0; index < result.count; ++index)
    for_each_lane(lanes, [&](int lane) {
      found |= Mask{!is_finite(result.type, element_of(result, values[lane], index))} << lane;
    });
  return found;
}

uint64_t key_of(const Subgroup& subgroup, const Access& access, int lane) {
  const uint64_t owner = access.space == Space::Private ? subgroup.local_index(lane) * kWindowBytes : 0;
  return (owner + access.addresses[lane]) / 2;
}

}  // namespace

NonFiniteWatch::NonFiniteWatch(const Program& program) : program_(program), fresh_(program.register_count) {
  for (const auto& [reg, bits] : program.constants) fresh_[reg] = special_constant(bits) ? ~Mask{0} : 0;
  for (const Instruction& at : program.instructions) {
    Registers& registers = registers_.emplace_back();
    if (at.op == Op::Load || at.op == Op::Atomic) continue;
    registers = {operands_of(program, at), results_of(program, at)};
    const bool moves_memory = at.op == Op::Custom && program.customs[at.target]->flow == Custom::Flow::Memory;
    for (const Operand& result : registers.results) {
      registers.computes_floats |= is_float(result.type) && !only_copies(at) && !moves_memory;
      registers.overwrites_operand |= std::ranges::count(registers.operands, result.reg, &Operand::reg) > 0;
    }
  }
}

uint32_t NonFiniteWatch::origin_at(uint64_t address) const {
  const TaggedMemory& global = memory_[mode_of(Space::Global)];
  const auto found = global.find(address / 2);
  return found == global.end() || origins_[found->second].lost_at != kNone ? kNone : found->second;
}

void NonFiniteWatch::start(Workgroup& workgroup) {
  tagged_.assign(workgroup.subgroups().size(), fresh_);
  const size_t lanes = workgroup.subgroups().size() * workgroup.launch().subgroup_size;
  if (!tags_) tags_ = std::make_unique_for_overwrite<Tag[]>(lanes * program_.register_count);
  memory_[mode_of(Space::Shared)].clear();
  memory_[mode_of(Space::Private)].clear();
}

NonFiniteWatch::Tag& NonFiniteWatch::slot(const Subgroup& subgroup, Reg reg, int lane) {
  return tags_[(size_t{subgroup.index()} * program_.register_count + reg) * subgroup.size() + lane];
}

NonFiniteWatch::Tag NonFiniteWatch::tag_of(const Subgroup& subgroup, Reg reg, int lane) {
  if ((tagged_[subgroup.index()][reg] >> lane & 1) == 0) return kNone;
  if (fresh_[reg] == 0) return slot(subgroup, reg, lane);
  return record(
      {How::Constant, subgroup.pc(), *special_constant(subgroup[reg][lane]), Type::F32, {}, subgroup.thread(lane)});
}

void NonFiniteWatch::set(const Subgroup& subgroup, Reg reg, int lane, Tag tag) {
  Mask& tagged = tagged_[subgroup.index()][reg];
  tagged = (tagged & ~(Mask{1} << lane)) | Mask{tag != kNone} << lane;
  if (tag != kNone) slot(subgroup, reg, lane) = tag;
}

NonFiniteWatch::Tag NonFiniteWatch::stronger(Tag first, Tag second) const {
  if (first == kNone || second == kNone) return std::min(first, second);
  const auto rank = [&](Tag tag) {
    return std::pair(origins_[tag].lost_at == kNone && origins_[tag].how == How::Computed, origins_[tag].how);
  };
  return rank(second) > rank(first) ? second : first;
}

NonFiniteWatch::Tag NonFiniteWatch::record(NonFiniteOrigin origin) {
  const uint32_t sort = std::isnan(origin.value) ? 0 : 1 + (origin.value < 0);
  const std::array<uint32_t, 4> key{origin.pc, mode_of(origin.how), sort, origin.thread == focus_};
  const auto [found, is_new] = known_.try_emplace(key, origins_.size());
  if (is_new) origins_.push_back(std::move(origin));
  return found->second;
}

// What a value's tag becomes where a NaN in it is turned into a number.
NonFiniteWatch::Tag NonFiniteWatch::lose(Tag tag, Pc pc) {
  if (tag == kNone || origins_[tag].how != How::Computed || !std::isnan(origins_[tag].value)) return kNone;
  const auto [found, is_new] = lost_forms_.try_emplace(tag, origins_.size());
  if (is_new) origins_.emplace_back(NonFiniteOrigin(origins_[tag])).lost_at = pc;
  return found->second;
}

// For lanes whose result is finite. It gives those that hold what came of a lost NaN.
Mask NonFiniteWatch::follow_lost(Subgroup& subgroup, const Instruction& at, Mask lanes) {
  const std::vector<Mask>& tagged = tagged_[subgroup.index()];
  const bool drops_nans = at.op == Op::Minimum || at.op == Op::Maximum;
  if (at.result == 0 || (!drops_nans && lost_forms_.empty())) return 0;
  Mask lost = 0;
  for_each_lane(lanes & (tagged[at.a] | tagged[at.b] | tagged[at.c]), [&](int lane) {
    Tag kept = kNone;
    for (const Input& input : inputs_of(subgroup, registers_[subgroup.pc()], Mask{1} << lane)) {
      if (drops_nans && std::isnan(input.value)) kept = std::min(kept, lose(input.tag, subgroup.pc()));
    }
    for (const Reg reg : {at.a, at.b, at.c}) {
      const Tag tag = tag_of(subgroup, reg, lane);
      if (tag != kNone && origins_[tag].lost_at != kNone) kept = tag;
    }
    set(subgroup, at.result, lane, kept);
    lost |= Mask{kept != kNone} << lane;
  });
  return lost;
}

void NonFiniteWatch::before(Subgroup& subgroup, const Instruction& at, Mask lanes) {
  const Registers& registers = registers_[subgroup.pc()];
  read_tag_ = kNone;
  if (!registers.computes_floats) return copy_tags(subgroup, at, lanes);
  if (!registers.overwrites_operand) return;
  saved_.clear();
  for (const Operand& operand : registers.operands)
    saved_.insert(saved_.end(), subgroup[operand.reg], subgroup[operand.reg] + subgroup.size());
}

// Bits are taken to carry a value's origin through any integer instruction, since that is how floats are packed.
void NonFiniteWatch::copy_tags(Subgroup& subgroup, const Instruction& at, Mask lanes) {
  std::vector<Mask>& tagged = tagged_[subgroup.index()];
  if (at.op == Op::Custom) {
    for (const Operand& result : registers_[subgroup.pc()].results) tagged[result.reg] &= ~lanes;
  }
  if (at.result == 0 || at.op == Op::Load || at.op == Op::Atomic) return;

  if ((tagged[at.a] | tagged[at.b] | tagged[at.c]) == 0 || at.op == Op::Compare) {
    tagged[at.result] &= ~lanes;
    return;
  }
  Tag tags[kMostLanes];
  for_each_lane(lanes, [&](int lane) {
    if (at.op == Op::Shuffle) {
      tags[lane] = tag_of(subgroup, at.a, static_cast<int>(subgroup[at.b][lane] % subgroup.size()));
    } else if (at.op == Op::Convert && is_float(at.from)) {
      const Tag tag = tag_of(subgroup, at.a, lane);
      const bool was_lost = tag != kNone && origins_[tag].lost_at != kNone;
      tags[lane] =
          was_lost ? tag : (std::isnan(to_real(at.from, subgroup[at.a][lane])) ? lose(tag, subgroup.pc()) : kNone);
    } else if (at.op == Op::Select) {
      tags[lane] = tag_of(subgroup, subgroup[at.c][lane] % 2 == 1 ? at.a : at.b, lane);
    } else {
      const Tag first = tag_of(subgroup, at.a, lane);
      tags[lane] = stronger(first, tag_of(subgroup, at.b, lane));
    }
  });
  for_each_lane(lanes, [&](int lane) { set(subgroup, at.result, lane, tags[lane]); });
}

std::vector<NonFiniteWatch::Input> NonFiniteWatch::inputs_of(Subgroup& subgroup, const Registers& registers,
                                                             Mask lanes) {
  std::vector<Input> inputs;
  for (size_t index = 0; index < registers.operands.size(); ++index) {
    const Operand& operand = registers.operands[index];
    const uint64_t* values = registers.overwrites_operand ? &saved_[index * subgroup.size()] : subgroup[operand.reg];
    for_each_lane(lanes, [&](int lane) {
      for (int element = 0; element < operand.count; ++element) {
        const double value = to_real(operand.type, element_of(operand, values[lane], element));
        inputs.push_back({value, operand.type, std::isfinite(value) ? kNone : tag_of(subgroup, operand.reg, lane)});
      }
    });
  }
  if (read_tag_ != kNone) inputs.push_back({origins_[read_tag_].value, origins_[read_tag_].type, read_tag_});
  return inputs;
}

NonFiniteWatch::Tag NonFiniteWatch::explain(const Subgroup& subgroup, int lane, Type type, double value,
                                            std::span<const Input> inputs) {
  constexpr size_t kMostListed = 6;
  Tag same = kNone;  // Of an input of the result's own sort, which it merely hands on.
  Tag other = kNone;
  for (const Input& input : inputs) {
    if (std::isfinite(input.value)) continue;
    const Tag tag = input.tag != kNone
                        ? input.tag
                        : record({How::Loaded, subgroup.pc(), input.value, input.type, {}, subgroup.thread(lane)});
    Tag& kept = std::isnan(input.value) == std::isnan(value) ? same : other;
    kept = stronger(kept, tag);
  }
  if (same != kNone) return same;
  NonFiniteOrigin origin{How::Computed, subgroup.pc(), value, type, {}, subgroup.thread(lane), other};
  for (const Input& input : inputs.first(inputs.size() > kMostListed ? 0 : inputs.size()))
    origin.operands.push_back(input.value);
  return record(std::move(origin));
}

void NonFiniteWatch::after(Subgroup& subgroup, const Instruction& at, Mask lanes) {
  const Registers& registers = registers_[subgroup.pc()];
  if (!registers.computes_floats) return;
  const bool crosses_lanes =
      at.op == Op::Reduce || (at.op == Op::Custom && program_.customs[at.target]->flow == Custom::Flow::AcrossLanes);
  std::vector<Input> inputs;
  std::optional<Tag> of_all_lanes[2];  // For an infinity and for a NaN.
  Mask lost = 0;
  for (const Operand& result : registers.results) {
    const Mask found = is_float(result.type) ? non_finite_lanes(result, subgroup[result.reg], lanes) : 0;
    for_each_lane(found, [&](int lane) {
      double value = 0;
      for (int element = 0; std::isfinite(value); ++element)
        value = to_real(result.type, element_of(result, subgroup[result.reg][lane], element));
      std::optional<Tag>& tag = of_all_lanes[std::isnan(value)];
      if (!crosses_lanes || inputs.empty())
        inputs = inputs_of(subgroup, registers, crosses_lanes ? lanes : Mask{1} << lane);
      if (!crosses_lanes || !tag) tag = explain(subgroup, lane, result.type, value, inputs);
      set(subgroup, result.reg, lane, *tag);
    });
    lost = follow_lost(subgroup, at, lanes & ~found);
  }
  // Old tags are cleared only now, since a result may be one of the operands.
  for (const Operand& result : registers.results) {
    Mask& tagged = tagged_[subgroup.index()][result.reg];
    if ((tagged & lanes) != 0) tagged &= ~lanes | lost | non_finite_lanes(result, subgroup[result.reg], lanes);
  }
}

void NonFiniteWatch::follow_atomic(Subgroup& subgroup, const Access& access, int lane, Tag& tag) {
  const Instruction& at = program_.instructions[access.pc];
  uint64_t held = 0;
  std::memcpy(&held, access.bytes[lane], access.size);
  const uint64_t operand = subgroup[at.b][lane];
  const double value = to_real(at.type, combine(Combine{at.mode}, at.type, held, operand));
  const Tag given = tag_of(subgroup, at.b, lane);
  const Input inputs[] = {{to_real(at.type, held), at.type, tag}, {to_real(at.type, operand), at.type, given}};
  tag = std::isfinite(value) ? stronger(tag, given) : explain(subgroup, lane, at.type, value, inputs);
}

void NonFiniteWatch::access(Subgroup& subgroup, const Access& access) {
  std::vector<Mask>& tagged = tagged_[subgroup.index()];
  const bool reads = access.kind == Access::Kind::Read;
  if (reads && access.first_byte == 0) tagged[access.reg] &= ~access.lanes;
  if (access.space == Space::Parameter) return;
  TaggedMemory& memory = memory_[mode_of(access.space)];
  if (memory.empty() && access.kind != Access::Kind::Atomic && (reads || (tagged[access.reg] & access.lanes) == 0))
    return;
  for_each_lane(access.lanes & ~access.outside, [&](int lane) {
    const uint64_t first = key_of(subgroup, access, lane);
    const uint64_t end = first + (access.size + 1) / 2;
    Tag tag = kNone;
    for (uint64_t key = first; key < end && access.kind != Access::Kind::Write; ++key) {
      if (const auto found = memory.find(key); found != memory.end()) tag = stronger(tag, found->second);
    }
    if (reads) {
      if (tag != kNone && access.reg != 0) set(subgroup, access.reg, lane, tag);
      if (access.reg == 0) read_tag_ = stronger(read_tag_, tag);
      return;
    }
    if (access.kind == Access::Kind::Write) {
      tag = access.reg == 0 ? read_tag_ : tag_of(subgroup, access.reg, lane);
    } else {
      follow_atomic(subgroup, access, lane, tag);
    }
    if (access.space == Space::Global && tag != kNone) {
      if (origins_[tag].how == How::Computed) {
        Stores& stores = computed_stores_[{tag, access.pc}];
        stores = {std::min(stores.address, access.addresses[lane]), stores.count + 1};
      }
      if (origins_[tag].lost_at != kNone) lost_nans_.try_emplace(tag, access.addresses[lane]);
    }
    for (uint64_t key = first; key < end; ++key) {
      if (tag == kNone) memory.erase(key);
      if (tag != kNone) memory[key] = tag;
    }
  });
}

}  // namespace wg::emulator
