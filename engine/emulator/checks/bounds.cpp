// Finds accesses that leave what they were meant for.
#include <algorithm>

#include "engine/emulator/checks/checks.h"

namespace wg::emulator {
namespace {

// An address of no known origin that is this near to a binding is taken to have run out of it.
constexpr uint64_t kNearBytes = 256;

const Binding* binding_of(const Program& program, const Launch& launch, const Access& access) {
  const uint32_t object = program.instructions[access.pc].object;
  if (access.space != Space::Global || object == kNone || program.objects[object].binding == kNone) return nullptr;
  return &launch.bindings[program.objects[object].binding];
}

Mask lanes_in_gaps(const Binding* binding, const Access& access) {
  if (binding == nullptr || !binding->is_gap) return 0;
  Mask found = 0;
  for_each_lane(access.lanes, [&](int lane) {
    const uint64_t offset = access.addresses[lane] - binding->address;
    const bool is_inside = offset < binding->size && access.size <= binding->size - offset;
    found |= Mask{is_inside && (binding->is_gap(offset) || binding->is_gap(offset + access.size - 1))} << lane;
  });
  return found;
}

Mask lanes_outside(const Object& limits, const Access& access) {
  Mask found = 0;
  for_each_lane(access.lanes,
                [&](int lane) { found |= Mask{!limits.holds(access.addresses[lane], access.size)} << lane; });
  return found;
}

bool is_robust_read(const Program& program, const Access& access) {
  return access.kind == Access::Kind::Read && access.space == Space::Global &&
         program.instructions[access.pc].has(kRobust);
}

class BoundsCheck : public Observer {
 public:
  BoundsCheck(const Program& program, Findings& findings) : program_(program), findings_(findings) {}

  void access(Subgroup& subgroup, const Access& access) override {
    const Instruction& at = program_.instructions[access.pc];
    uint32_t object = at.object;
    if (object != kNone && program_.objects[object].space != access.space) object = kNone;
    const Launch& launch = subgroup.workgroup().launch();
    const auto add = [&](Finding::Kind kind, Mask lanes, bool is_unused = false, bool is_in_gap = false) {
      if (lanes == 0) return;
      const int lane = std::countr_zero(lanes);
      findings_.add({.kind = kind,
                     .pc = access.pc,
                     .thread = subgroup.thread(lane),
                     .use = access.kind == Access::Kind::Read ? Finding::Use::Read : Finding::Use::Write,
                     .space = access.space,
                     .address = access.addresses[lane],
                     .object = object,
                     .count = static_cast<uint64_t>(std::popcount(lanes)),
                     .is_unused = is_unused,
                     .is_in_gap = is_in_gap});
    };
    using enum Finding::Kind;
    if (object == kNone) {
      if (access.outside != 0) {
        const uint64_t address = access.addresses[std::countr_zero(access.outside)];
        const bool is_stray = access.space != Space::Global || is_near_binding(launch, address);
        return add(is_stray ? OutOfBounds : UnknownMemory, access.outside, is_robust_read(program_, access));
      }
      // A tensor map has bounds of its own.
      if (access.space == Space::Global && at.op != Op::Custom && findings_.first_untraced == kNone)
        findings_.first_untraced = access.pc;
      return;
    }
    const Object& limits = program_.objects[object];
    const Binding* binding = binding_of(program_, launch, access);
    const Mask past = lanes_outside(limits, access);
    if (is_exact(launch, limits)) {
      add(OutOfBounds, past, is_robust_read(program_, access));
      add(OutOfBounds, lanes_in_gaps(binding, access), access.kind == Access::Kind::Read, true);
      return add(UnknownMemory, access.outside & ~past);
    }
    Mask escaped = 0;
    if (binding != nullptr && binding->allocation_size != 0 && past != 0)
      escaped = lanes_outside({.address = binding->allocation_address, .size = binding->allocation_size}, access);
    add(OutOfBounds, escaped);
    add(UnknownMemory, access.outside & ~escaped);
    if (binding != nullptr) add(Unbounded, past & ~access.outside & ~escaped);
  }

  void bad_index(Subgroup& subgroup, const Instruction& at, Mask lanes) override {
    const int lane = std::countr_zero(lanes);
    const uint64_t bits = subgroup[at.a][lane];
    const int64_t index = to_integer(bits >> 32 == 0 ? Type::I32 : Type::I64, bits);
    // The access is the next instruction that is no check.
    const auto is_access = [](const Instruction& one) { return one.op != Op::CheckIndex; };
    const auto next =
        std::find_if(program_.instructions.begin() + subgroup.pc(), program_.instructions.end(), is_access);
    const bool writes = next != program_.instructions.end() && next->op != Op::Load;
    findings_.add(
        {.kind = Finding::Kind::OutOfBounds,
         .pc = subgroup.pc(),
         .thread = subgroup.thread(lane),
         .use = writes ? Finding::Use::Write : Finding::Use::Read,
         .space = at.space,
         .address = (subgroup[at.c][lane] + static_cast<uint64_t>(index) * at.immediate) & address_bits(at.space),
         .object = at.object,
         .index = std::array{index, static_cast<int64_t>(subgroup[at.b][lane])},
         .count = static_cast<uint64_t>(std::popcount(lanes))});
  }

 private:
  static bool is_exact(const Launch& launch, const Object& object) {
    if (object.binding != kNone) return !launch.bindings[object.binding].is_size_guessed;
    return object.space != Space::Global || object.size != 0;
  }

  static bool is_near_binding(const Launch& launch, uint64_t address) {
    const auto is_near = [&](const Binding& one) {
      return address - one.address + kNearBytes < one.size + 2 * kNearBytes;
    };
    return std::ranges::any_of(launch.bindings, is_near) &&
           std::ranges::none_of(launch.bindings, &Binding::is_size_guessed);
  }

  const Program& program_;
  Findings& findings_;
};

}  // namespace

Mask harmless_overreads(const Program& program, const Launch& launch, const Access& access) {
  if (access.kind != Access::Kind::Read || access.reg == 0) return 0;
  return (is_robust_read(program, access) ? access.outside : 0) |
         lanes_in_gaps(binding_of(program, launch, access), access);
}

std::unique_ptr<Observer> bounds_check(const Program& program, Findings& findings) {
  return std::make_unique<BoundsCheck>(program, findings);
}

}  // namespace wg::emulator
