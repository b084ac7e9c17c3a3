// Runs a program, on a GPU or on the reference, and looks at its tensors on the way.
#pragma once

#include "engine/gpu/program.h"
#include "engine/tensor/stats.h"

namespace wg {

// A look at a tensor just before or after a step.
struct Probe {
  int step = 0;
  bool after = false;
  int tensor = 0;
  bool wants_bytes = false;
};

// Told of each probe in turn: its statistics, and then its bytes in pieces if they were wanted.
struct Observer {
  std::function<void(size_t probe, const TensorStats& stats)> stats;
  std::function<void(size_t probe, ByteSpan piece)> bytes;
};

class Runner {
 public:
  virtual ~Runner() = default;

  const Program& program() const { return program_; }

  virtual std::vector<std::string> notices() const { return {}; }

  // With nothing between the passes, or with each one timed.
  virtual RunTimes run(bool time_each) = 0;
  // A run with probes, which must be in the order of their moments. Its passes are timed if no bytes are wanted.
  virtual RunTimes observe(std::span<const Probe> probes, const Observer& observer) = 0;

  // For going through a run bit by bit: the passes from `first` up to `end`, and the memory that they write.
  virtual void run_steps(int first, int end) = 0;
  // Runs one pass, and reads its hardware counters.
  virtual Figures count_step(int step) = 0;
  virtual std::vector<std::byte> read_range(const BufferRange& range) = 0;
  virtual void write_range(const BufferRange& range, ByteSpan bytes) = 0;
  // As it is stored now, in its value's shape.
  Tensor read(const ProgramTensor& tensor);

  // The graph's outputs from the last run, in the types that the model gives them.
  std::vector<Tensor> outputs();

 protected:
  explicit Runner(Program program) : program_(std::move(program)) {}

  Program program_;
};

// Both refuse a program that needs more than the device's memory.
std::unique_ptr<Runner> make_gpu_runner(Program program, std::shared_ptr<Device> device,
                                        const Progress& progress = no_progress);
std::unique_ptr<Runner> make_reference_runner(Program program, const DeviceInfo& info);
void require_memory(const Program& program, const DeviceInfo& info);

// Changes a program before it is loaded, as one does to plant a fault in a kernel.
using ProgramEdit = std::function<void(Program& program)>;

// Opens the device, makes the program for it, tunes it, and loads it.
std::unique_ptr<Runner> make_runner(const Graph& graph, const TensorMap& inputs, const PlanOptions& options,
                                    const DeviceInfo& info, const Progress& progress = no_progress,
                                    const ProgramEdit& edit = {}, const TuneOptions& tuning = {});

// A probe for each value that the program holds: before an input or weight is first read, and after each write.
std::vector<Probe> probe_everything(const Program& program);

}  // namespace wg
