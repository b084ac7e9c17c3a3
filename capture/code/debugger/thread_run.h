// Runs the workgroup of one thread as often as the debugger needs, always from the same memory.
#pragma once

#include <functional>
#include <mutex>

#include "engine/base/progress.h"
#include "engine/emulator/workgroup.h"

namespace wg::debugger {

// A run always takes the threads in one order, so the count of the workgroup's finished instructions names a moment.
using Clock = uint64_t;

// An observer that keeps the clock, and knows which lane is the debugged thread.
class ThreadObserver : public emulator::Observer {
 public:
  bool watches_instructions() const final { return true; }
  void start(emulator::Workgroup& workgroup) final;
  void after(emulator::Subgroup& subgroup, const emulator::Instruction& instruction, emulator::Mask lanes) final;

 protected:
  // At the start, and after each instruction of any subgroup.
  virtual void tick(emulator::Workgroup& /*workgroup*/) {}
  // After an instruction of the thread's own, before the clock moves on.
  virtual void step_done(emulator::Subgroup& /*subgroup*/, const emulator::Instruction& /*instruction*/) {}

  bool is_own(const emulator::Subgroup& subgroup, emulator::Mask lanes) const {
    return subgroup.index() == subgroup_ && (lanes >> lane_ & 1) != 0;
  }
  uint32_t subgroup_index() const { return subgroup_; }
  int lane() const { return lane_; }
  Clock clock() const { return clock_; }

 private:
  friend class Runner;

  const Progress* progress_ = nullptr;
  uint32_t subgroup_ = 0;
  int lane_ = 0;
  Clock clock_ = 0;
};

// Threads can share it; their runs take turns.
class Runner {
 public:
  // Both must outlive it.
  Runner(const emulator::Program& program, emulator::Launch& launch) : program_(program), launch_(launch) {}

  const emulator::Program& program() const { return program_; }
  // Its memory is only to be read during a run.
  const emulator::Launch& launch() const { return launch_; }

  // Global memory is put back as it was, also where `progress` throws.
  emulator::Ending run(const emulator::ThreadId& thread, ThreadObserver& observer, const Progress& progress,
                       emulator::Observer* other = nullptr);
  // Nothing where no thread writes that byte of global memory.
  std::optional<emulator::ThreadId> writer_of(uint64_t address);

  // From a thread's place in the whole grid, and back. Throws for one outside the grid.
  emulator::ThreadId thread_at(const emulator::Dim3& position) const;
  emulator::Dim3 position_of(const emulator::ThreadId& thread) const;

 private:
  const emulator::Program& program_;
  emulator::Launch& launch_;
  std::mutex mutex_;
};

// "5" or "5,0,1". Throws for other text.
emulator::Dim3 parse_position(std::string_view text);
std::string format_position(const emulator::Dim3& position);

}  // namespace wg::debugger
