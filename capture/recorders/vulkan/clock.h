// Turns a device's ticks into nanoseconds of the host's monotonic clock.
#pragma once

#include "capture/recorders/vulkan/driver.h"

namespace wg::layer {

class Clock {
 public:
  explicit Clock(const Driver& driver) : driver_(driver) {}

  // Before converting ticks from `first` to `last`, of work that was submitted at `submit_ns`.
  void prepare(uint64_t first, uint64_t last, uint32_t valid_bits, int64_t submit_ns);
  int64_t to_ns(uint64_t ticks, uint32_t valid_bits) const;

 private:
  bool calibrate();

  const Driver& driver_;
  uint64_t anchor_ticks_ = 0;
  int64_t anchor_ns_ = 0;  // the same moment; 0 until one is known
  bool is_calibrated_ = false;
};

}  // namespace wg::layer
