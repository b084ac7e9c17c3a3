// Runs kernels on a scene's memory, and finds what each writes.
#pragma once

#include "capture/sources/replay/binding.h"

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
};

class Bench {
 public:
  Bench(Device& device, const Scene& scene);

  // Runs it on the captured memory, and then twice with poison in the guards and in what it only writes.
  Outcome try_out(const Bound& kernel, const Progress& progress);
  // The times of each kernel. They run in turn, so that a drifting clock favours none.
  std::vector<std::vector<int64_t>> time(const std::vector<Bound>& kernels, const Progress& progress);

 private:
  std::unique_ptr<Sequence> record(const Bound& kernel, bool binds_guards);
  std::vector<std::byte> poisoned(size_t region, std::optional<std::byte> poison) const;

  Device& device_;
  const Scene& scene_;
  std::vector<int> buffers_;  // by region
};

}  // namespace wg::capture
