// Runs one subgroup until none of its lanes can go on. Only Workgroup uses it.
#pragma once

#include "engine/emulator/workgroup.h"

namespace wg::emulator {

class Stepper {
 public:
  explicit Stepper(Subgroup& subgroup) : subgroup_(subgroup), workgroup_(subgroup.workgroup()) {}

  // Whether it completed any instruction.
  bool take_turn();

 private:
  using Path = Subgroup::Path;
  using State = Path::State;

  void release_converged();
  // Takes all the ready lanes at the lowest Pc out of the subgroup's paths.
  bool take_path(Path& path, Pc& next_ready);
  void run(Path& path, Pc next_ready);
  // Returns whether the path goes straight on, with no other changed.
  bool execute(const Instruction& at, Path& path, Mask lanes);
  bool jump(const Instruction& at, Path& path, Mask lanes);
  bool converge(const Instruction& at, Path& path, Mask lanes);
  void wait(Path& path, Mask lanes, State state, uint64_t awaited);
  bool access(const Instruction& at, Path& path, Mask lanes);
  // Returns whether any lane's result changed.
  bool access_in(Space space, const Instruction& at, Mask lanes, const uint64_t* addresses);
  void check_index(const Instruction& at, Mask lanes);

  Subgroup& subgroup_;
  Workgroup& workgroup_;
  bool has_progressed_ = false;
};

}  // namespace wg::emulator
