// Runs one kernel by itself on made-up data, so that it can be timed and its result compared with another's.
#pragma once

#include "engine/gpu/program.h"

namespace wg {

struct TrialResult {
  Tensor output;          // or a sample of a large one
  int64_t unwritten = 0;  // of those elements
};

class TrialBench {
 public:
  // With scratch buffers that are large enough for any of the passes.
  TrialBench(std::unique_ptr<Device> device, const Program& program, const std::vector<const ProgramPass*>& passes);

  Device& device() { return *device_; }

  // Fills the inputs for one of the passes. The calls below take that pass, or a variant of it.
  void prepare(const ProgramPass& pass);
  std::unique_ptr<Sequence> record(const ProgramPass& variant);
  TrialResult result_of(Sequence& sequence);
  // For timing alone. In a model, the other passes push a pass's weights out of the caches, so here each repeat reads
  // its largest weights from the next place in a ring as large as all the model's.
  std::unique_ptr<Sequence> record_repeats(const ProgramPass& variant, int64_t repeats);

 private:
  struct Scratch {
    int buffer = 0;
    std::optional<DType> dtype;  // of the inputs' data that it holds
    int64_t filled_bytes = 0;
  };

  const std::vector<std::byte>& data_of(DType dtype);
  void fill(const BufferRange& range, DType dtype);
  Dispatch dispatch_of(const ProgramPass& variant) const;
  std::vector<std::byte> run_over(Sequence& sequence, std::byte poison);

  std::unique_ptr<Device> device_;
  const Program& program_;
  std::vector<Scratch> scratch_;
  std::map<DType, std::vector<std::byte>> data_;
  std::map<int, BufferRange> ranges_;  // by tensor
  int output_ = 0;
  std::vector<int> weights_;  // the tensors that go round the ring
  BufferRange ring_;          // its offset is the next place
};

// The relative L2 difference that rounding and the order of sums can make between the pass's variants.
double variant_tolerance(const Program& program, const ProgramPass& pass);

}  // namespace wg
