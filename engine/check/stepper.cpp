#include "engine/check/stepper.h"

#include <algorithm>
#include <utility>

namespace wg {

Stepper::Stepper(Runner& runner, const std::vector<Probe>& probes, const std::vector<TensorStats>& stats)
    : runner_(runner),
      program_(runner.program()),
      steps_(program_.plan.groups.size()),
      stats_(program_.tensors.size()) {
  for (size_t probe = 0; probe < probes.size(); ++probe) stats_[probes[probe].tensor] = stats[probe];
  for (int step = static_cast<int>(program_.passes.size()); step-- > 0;) {
    Steps& steps = steps_[program_.passes[step].group];
    steps = {step, std::max(steps.end, step + 1)};
  }
}

const TensorStats* Stepper::stats_of(ValueId id) const {
  const auto tensor = program_.tensor_of.find(id);
  return tensor == program_.tensor_of.end() ? nullptr : &stats_[tensor->second];
}

const TensorStats& Stepper::output_stats(int group) const {
  return stats_[program_.tensor_of.at(program_.plan.groups[group].output)];
}

const ProgramTensor& Stepper::output_tensor(int group) const {
  return program_.tensors[program_.tensor_of.at(program_.plan.groups[group].output)];
}

void Stepper::run_through(int group) { runner_.run_steps(std::exchange(done_, steps_[group].end), steps_[group].end); }

// An input that the group's kernel has no use for is never loaded.
TensorMap Stepper::read_inputs(int group) {
  TensorMap inputs;
  for (const ValueId id : program_.plan.groups[group].inputs) {
    if (program_.tensor_of.contains(id)) {
      inputs[id] = runner_.read(program_.tensors[program_.tensor_of.at(id)]);
    } else if (program_.given.contains(id)) {
      inputs[id] = program_.given.at(id);
    }
  }
  return inputs;
}

}  // namespace wg
