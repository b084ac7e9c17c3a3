// Reads a kernel's hardware counters through CUPTI's range profiler, which replays it and leaves the clocks alone.
#pragma once

#include <memory>
#include <string>
#include <vector>

namespace wg::nvidia {

// "duration_ns", "dram_read_bytes", "dram_write_bytes", "l2_hit_percent", "occupancy_percent", "sm_percent",
// "tensor_percent", "fp32_flops", "tensor_flops" and "tensor_flops_as_fp16", as far as the device has them.
using Counts = std::vector<std::pair<std::string, double>>;

// For the context that is current. Each call throws std::runtime_error, with a message for the user.
class Counters {
 public:
  Counters();
  Counters(const Counters&) = delete;
  Counters& operator=(const Counters&) = delete;
  ~Counters();

  // Launch one kernel between the two, outside any graph.
  void begin();
  Counts end();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace wg::nvidia
