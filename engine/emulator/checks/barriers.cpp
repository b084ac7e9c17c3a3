// Finds barriers that only some of a workgroup's threads come to.
#include <algorithm>

#include "engine/emulator/checks/checks.h"
#include "engine/emulator/control_flow.h"

namespace wg::emulator {
namespace {

class BarrierCheck : public Observer {
 public:
  BarrierCheck(const Program& program, Findings& findings) : program_(program), findings_(findings) {}

  void start(Workgroup& workgroup) override { last_writes_.assign(workgroup.thread_count(), kNone); }

  void access(Subgroup& subgroup, const Access& access) override {
    if (!program_.may_exit_before_barriers || access.kind == Access::Kind::Read) return;
    for_each_lane(access.lanes, [&](int lane) { last_writes_[subgroup.local_index(lane)] = access.pc; });
  }

  void barrier(Workgroup& workgroup, std::span<const Arrival> arrivals, bool is_stuck) override {
    const auto thread_of = [&](const Arrival& one) {
      return workgroup.subgroups()[one.subgroup].thread(std::countr_zero(one.lanes));
    };
    const Arrival& first = arrivals.front();
    Finding finding{.kind = Finding::Kind::DivergentBarrier, .pc = first.pc, .thread = thread_of(first)};
    if (program_.instructions[first.pc].has(kAligned)) {
      const auto elsewhere = std::ranges::find_if(arrivals, [&](const Arrival& one) {
        return one.pc != first.pc && program_.instructions[one.pc].has(kAligned);
      });
      if (elsewhere != arrivals.end()) finding.other_pc = elsewhere->pc;
      finding.other_thread =
          elsewhere != arrivals.end() ? thread_of(*elsewhere) : thread_that_left(workgroup, first.pc);
    }
    // Once threads are out of step, each later barrier would seem divergent too.
    if ((is_stuck || finding.other_thread) && !has_diverged_) findings_.add(finding);
    has_diverged_ |= is_stuck || finding.other_thread;
    std::ranges::fill(last_writes_, kNone);
  }

  void finish(Workgroup& /*workgroup*/) override { has_diverged_ = false; }

 private:
  // Where a thread may exit early, it must not have gone round the barrier to work on the other side.
  std::optional<ThreadId> thread_that_left(Workgroup& workgroup, Pc barrier) {
    for (const Subgroup& subgroup : workgroup.subgroups()) {
      for (Mask gone = subgroup.present() & ~subgroup.live(); gone != 0; gone &= gone - 1) {
        const int lane = std::countr_zero(gone);
        const Pc write = last_writes_[subgroup.local_index(lane)];
        if (!program_.may_exit_before_barriers || (write != kNone && follows(write, barrier)))
          return subgroup.thread(lane);
      }
    }
    return std::nullopt;
  }

  bool follows(Pc pc, Pc barrier) {
    std::vector<bool>& reached = reached_from_[barrier];
    if (reached.empty()) reached = reachable_from(program_, barrier);
    return reached[pc];
  }

  const Program& program_;
  Findings& findings_;
  std::vector<Pc> last_writes_;  // By thread, since the last barrier.
  std::map<Pc, std::vector<bool>> reached_from_;
  bool has_diverged_ = false;
};

}  // namespace

std::unique_ptr<Observer> barrier_check(const Program& program, Findings& findings) {
  return std::make_unique<BarrierCheck>(program, findings);
}

}  // namespace wg::emulator
