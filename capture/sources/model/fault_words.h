// Turns what the engine's checks find into a capture's faults: their place, their reason and a fix to try.
#pragma once

#include "capture/store/records.h"
#include "engine/check/bounds.h"
#include "engine/check/denormals.h"
#include "engine/check/origins.h"
#include "engine/check/poison.h"
#include "engine/reference/indices.h"

namespace wg::capture {

// For one group. Its faults point at the output of its last pass.
class FaultWords {
 public:
  // `passes` are the values run's, by step. `input_magnitude` is the largest among the group's inputs.
  FaultWords(const Program& program, const std::vector<Id>& passes, int last_step, double input_magnitude = 0);

  Fault origin(const Origin& origin) const;
  // One that only the run node by node shows.
  Fault hidden(const Origin& origin) const;
  // Of a Gather or a Scatter, in the value `indices`.
  Fault out_of_range(ValueId indexer, ValueId indices, const BadIndices& bad) const;
  // An input or a weight that the pass at `step` is the first to read.
  Fault arrival(int step, int tensor, bool nans, const Flags& elements) const;
  Fault spread(const Flags& elements) const;
  Fault near_limit(double magnitude) const;
  Fault past_limit(double magnitude, int64_t tensor_count) const;

  Fault mismatch(const Expected& expected, const Tensor& actual, const Flags& elements) const;
  Fault flushed(const Flushed& flushed, const Tensor& actual) const;
  Fault unwritten(const Trial& trial) const;
  Fault overrun(const Trial::Overrun& overrun) const;
  Fault unstable(const Trial& trial) const;
  // Where only the hashes of two runs are known.
  Fault unstable() const;

 private:
  Fault in_output(std::string kind, const Flags& elements, std::string detail) const;
  Fault of_kernel(std::string kind, const Flags& elements, std::string detail) const;

  const Program& program_;
  const std::vector<Id>& passes_;
  int step_;
  double input_magnitude_;
  const wg::Group& group_;
  const Stored& stored_;
};

}  // namespace wg::capture
