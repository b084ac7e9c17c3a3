// What a command buffer may write, and which of its statistics could serve, or be served by, another one's.
#pragma once

#include "capture/recorders/vulkan/resources.h"
#include "capture/recorders/vulkan/staging.h"
#include "capture/recorders/vulkan/statistics/plan.h"

namespace wg::layer {

// Bytes of a buffer that have been copied or summed up.
struct Reading {
  std::shared_ptr<Memory> memory;
  int64_t offset = 0;
  int64_t size = 0;
  Place place;
  const SummaryPlan* plan = nullptr;  // null for a copy. The recording holds its launch.
};

class Footprint {
 public:
  // Of bytes that the command buffer has not written before. The submit writes the grid, which is empty if they are
  // known.
  struct Input {
    Reading reading;
    Place grid;
  };

  explicit Footprint(bool may_carry) : may_carry_(may_carry) {}

  void add_write(const Memory* memory, int64_t begin, int64_t end);
  void add_write_anywhere() { may_write_anywhere_ = true; }
  bool may_write(const Memory* memory, int64_t begin, int64_t end) const;
  bool may_write_anything() const { return may_write_anywhere_ || !written_.empty(); }
  // Whether statistics of that much of the memory are worth handing from one submit to the next, and can be.
  bool may_carry(const Memory* memory, int64_t size) const;

  std::vector<Input> inputs;
  std::vector<Reading> outputs;  // that still hold at its end

 private:
  bool may_carry_;
  bool may_write_anywhere_ = false;
  std::map<std::pair<const Memory*, int64_t>, int64_t> written_;  // ends by beginning
};

}  // namespace wg::layer
