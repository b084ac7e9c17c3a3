// Reads all of a recording's copies or outputs in one sweep, in flat memory and without the cost of whole facts.
#pragma once

#include "capture/store/reader.h"
#include "capture/store/value_facts.h"

namespace wg::capture {

// For one thread.
class TransferCursor {
 public:
  enum class Direction { Forward, Backward };

  TransferCursor(const Reader& reader, Direction direction);
  TransferCursor(const TransferCursor&) = delete;
  TransferCursor& operator=(const TransferCursor&) = delete;
  ~TransferCursor();

  // The next one, unless the pass comes first in the cursor's direction.
  std::optional<Transfer> next_until(Id pass);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// The statistics of a float output of an inspected pass, whose type is no guess.
struct OutputRow {
  Id pass = 0;
  Id launch = 0;
  Id stack = 0;
  int64_t slot = 0;
  DType dtype = DType::F32;
  int64_t count = 0;  // Of elements.
  TensorStats stats;  // Without the mean and the hash.
  double rms = NAN;
};

// In order of pass.
void for_each_output(const Reader& reader, const std::function<void(const OutputRow&)>& visit);

}  // namespace wg::capture
