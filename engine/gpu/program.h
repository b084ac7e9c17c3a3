// A plan made concrete for one device: its passes with their kernels, and every tensor's place in memory.
#pragma once

#include <optional>

#include "engine/gpu/device.h"
#include "engine/gpu/tuning.h"

namespace wg {

enum class TensorKind { Input, Weight, Activation, Output, Stats };
std::string_view name_of(TensorKind kind);

struct ProgramTensor {
  ValueId value = kNoValue;  // none for a group's stats
  TensorKind kind = TensorKind::Activation;
  Stored stored;
  BufferRange range;
  int first_step = 0;
  int last_step = 0;
  int64_t guard_bytes = 0;  // left free just after it
};

struct ProgramBuffer {
  std::string name;
  int64_t size = 0;
};

struct ProgramPass {
  int group = 0;
  std::string name;
  KernelSource source;
  CompiledKernel compiled;  // filled in by whatever runs the program
  int64_t grid_x = 1;
  int64_t grid_y = 1;
  std::vector<int> tensors;  // one for each of the source's slots

  void set_grid(int64_t workgroups, const Limits& limits);
};

struct Program {
  Plan plan;
  Limits limits;
  std::vector<ProgramPass> passes;  // by step
  std::vector<ProgramTensor> tensors;
  std::vector<ProgramBuffer> buffers;
  std::map<ValueId, int> tensor_of;
  TensorMap given;                // the inputs and weights
  std::map<int, Tuning> tunings;  // by group
};

// `inputs` are for the graph's inputs, in order. With no target the passes have no code, for the reference to run them,
// and every float that they compute is kept as f64 unless the options ask for narrower activations.
Program make_program(const Graph& graph, const std::vector<Tensor>& inputs, const PlanOptions& options,
                     const std::optional<Target>& target, const Progress& progress = no_progress);

}  // namespace wg
