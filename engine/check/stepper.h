// Goes through a run group by group, to look at the tensors that each one really reads and writes.
#pragma once

#include "engine/gpu/runner.h"

namespace wg {

class Stepper {
 public:
  // A group's passes, from `first` up to `end`.
  struct Steps {
    int first = 0;
    int end = 0;
  };

  // `stats` are those that a run saw at the probes.
  Stepper(Runner& runner, const std::vector<Probe>& probes, const std::vector<TensorStats>& stats);

  const Steps& steps_of(int group) const { return steps_[group]; }
  // Null for a value that memory does not hold.
  const TensorStats* stats_of(ValueId id) const;
  const TensorStats& output_stats(int group) const;
  const ProgramTensor& output_tensor(int group) const;

  // Runs on to the end of the group. Groups must be asked for in order.
  void run_through(int group);
  // These two hold from just after the group has run until the next one does.
  TensorMap read_inputs(int group);
  Tensor read_output(int group) { return runner_.read(output_tensor(group)); }

 private:
  Runner& runner_;
  const Program& program_;
  std::vector<Steps> steps_;        // by group
  std::vector<TensorStats> stats_;  // by tensor
  int done_ = 0;
};

}  // namespace wg
