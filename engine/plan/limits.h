// What a device allows, as far as planning and kernel generation need to know.
#pragma once

#include <cstdint>
#include <limits>

namespace wg {

struct Limits {
  static constexpr int64_t kNone = std::numeric_limits<int64_t>::max();

  int64_t bindings = 32;
  // A power of two. A larger tensor is bound as several pages, each of which counts as a binding.
  int64_t page_bytes = int64_t{1} << 40;
  int64_t buffer_bytes = int64_t{1} << 40;
  int64_t memory_bytes = kNone;
  int64_t grid_width = 65535;
  // lavapipe ends an invocation's loops without a word once they add up to 65,535 iterations.
  int64_t loop_iterations = kNone;
  // How many workgroups it takes to keep the device busy.
  int64_t busy_workgroups = 256;

  int64_t pages(int64_t bytes) const { return bytes <= page_bytes ? 1 : (bytes - 1) / page_bytes + 1; }
};

}  // namespace wg
