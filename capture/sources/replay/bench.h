// Runs kernels on a scene's memory, and finds what each writes.
#pragma once

#include "capture/sources/replay/binding.h"
#include "capture/sources/replay/printed.h"

namespace wg::capture {

// Bytes that a kernel changed and should not have, counted at the nearest slot.
struct Overrun {
  int64_t slot = 0;
  int64_t bytes = 0;
  int64_t first_byte = 0;  // From the slot's start, so it may be negative.
};

struct Outcome {
  // By slot, and empty for one that the pass only reads.
  std::vector<Tensor> values;
  std::vector<std::vector<bool>> written;  // By element. Where a slot is read too, those that changed.
  std::vector<Overrun> overruns;           // Outside the written slots.
  std::string printed;                     // In one run on the captured memory.
};

class Bench {
 public:
  Bench(Device& device, const Scene& scene);

  // Whether the captured addresses were taken, so that the arguments had to be given others.
  bool has_moved_memory() const { return has_moved_memory_; }

  // Runs it on the captured memory, and then twice with poison in the guards and in what it only writes.
  Outcome try_out(const BoundBuffers& kernel, const Progress& progress);
  // The times of each kernel. They run in turn, so that a drifting clock favours none.
  std::vector<std::vector<int64_t>> time(const std::vector<BoundBuffers>& kernels, const Progress& progress);

 private:
  void move_addresses(std::string& arguments) const;
  ForeignLaunch launch_of(const BoundBuffers& kernel, bool binds_guards) const;
  std::string run_printing_shader(const BoundBuffers& kernel, const ShaderPrints& prints);
  std::vector<std::byte> poisoned(size_t region, std::optional<std::byte> poison) const;

  Device& device_;
  const Scene& scene_;
  std::vector<int> buffers_;  // by region
  bool has_moved_memory_ = false;
  std::optional<PrintedText> printed_;  // on CUDA
};

}  // namespace wg::capture
