// Finds accesses that leave what they were meant for.
#include <algorithm>

#include "engine/emulator/checks/checks.h"

namespace wg::emulator {
namespace {

// An address of no known origin that is this near to a binding is taken to have run out of it.
constexpr uint64_t kNearBytes = 256;

class BoundsCheck : public Observer {
 public:
  BoundsCheck(const Program& program, Findings& findings) : program_(program), findings_(findings) {}

  void access(Subgroup& subgroup, const Access& access) override {
    uint32_t object = program_.instructions[access.pc].object;
    if (object != kNone && program_.objects[object].space != access.space) object = kNone;
    const Launch& launch = subgroup.workgroup().launch();
    const bool has_limits = object != kNone && is_exact(launch, program_.objects[object]);
    Mask bad = access.outside;
    if (has_limits) {
      const Object& limits = program_.objects[object];
      bad = 0;
      for_each_lane(access.lanes,
                    [&](int lane) { bad |= Mask{!limits.holds(access.addresses[lane], access.size)} << lane; });
    }
    if (bad == 0 && access.outside == 0) return;
    const int lane = std::countr_zero(bad != 0 ? bad : access.outside);
    const uint64_t address = access.addresses[lane];
    const bool is_stray = object == kNone && (access.space != Space::Global || is_near_binding(launch, address));
    findings_.add(
        {.kind = bad != 0 && (has_limits || is_stray) ? Finding::Kind::OutOfBounds : Finding::Kind::UnknownMemory,
         .pc = access.pc,
         .thread = subgroup.thread(lane),
         .use = access.kind == Access::Kind::Read ? Finding::Use::Read : Finding::Use::Write,
         .space = access.space,
         .address = address,
         .object = object,
         .count = static_cast<uint64_t>(std::popcount(bad | access.outside)),
         .is_unused = is_robust_read(program_, access)});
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

bool is_robust_read(const Program& program, const Access& access) {
  return access.kind == Access::Kind::Read && access.space == Space::Global &&
         program.instructions[access.pc].has(kRobust);
}

std::unique_ptr<Observer> bounds_check(const Program& program, Findings& findings) {
  return std::make_unique<BoundsCheck>(program, findings);
}

}  // namespace wg::emulator
