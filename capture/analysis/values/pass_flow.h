// Sorts the NaNs and infinities around one pass into those that it wrote and those that it was given.
#pragma once

#include "capture/analysis/values/provenance.h"

namespace wg::capture {

// Runs of one slot that hold NaN of either sort, or else one other kind.
struct SlotRuns {
  const SlotFacts* slot = nullptr;
  Special kind = Special::Nan;
  std::vector<SpecialRun> runs;
  bool is_rewritten = false;  // The pass changed none of them.

  int64_t count() const;
  const SpecialRun& first() const;
};

struct PassFlow {
  std::vector<SlotRuns> written;
  std::vector<SlotRuns> perhaps_written;
  // The slots whose changed bytes make no sense in their guessed type. Nothing else here comes from them.
  std::vector<const SlotFacts*> mistyped;

  // What it can read, by where that came from.
  std::vector<SlotRuns> faulty_inputs;
  std::vector<SlotRuns> intended_inputs;  // Masks and sentinels. Any -Inf that is no known fault is one.
  std::vector<SlotRuns> unexplained_inputs;
  std::vector<SlotRuns> stale_inputs;  // Unexplained too, but probably in a part that it does not read.
  bool has_unsearched_input = false;
};

// Also notes in `origins` what the pass shows to be stale.
PassFlow trace_flow(const PassFacts& pass, ProvenanceMap& origins);

}  // namespace wg::capture
