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
  std::vector<SlotRuns> left_alone;  // Only in measured slots.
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
PassFlow trace_flow(const PassFacts& pass, const PassRole& role, ProvenanceMap& origins, bool sees_all_writes);

// Whether its bytes were not compared, so that only statistics tell what happened to it, if anything does.
inline bool is_measured(const SlotFacts& slot) { return !slot.is_compared || slot.is_scratch; }
// Whether it has a snapshot after the pass, and the code or a change shows that the pass writes it.
bool is_output(const SlotFacts& slot);

// What earlier passes left in a measured slot that its own snapshot cannot show, since that takes it for another type.
std::vector<SpecialRun> disguised_runs(const SlotFacts& slot, const ProvenanceMap& origins, bool sees_all_writes);

// The parts of trace_flow(). The last two are for a measured slot.
void add_run(std::vector<SlotRuns>& list, const SlotFacts& slot, const SpecialRun& run, bool is_rewritten = false);
void trace_measured_input(const PassFacts& pass, const PassRole& role, const SlotFacts& slot,
                          const ProvenanceMap& origins, bool sees_all_writes, PassFlow& flow);
void trace_measured_output(const PassFacts& pass, const SlotFacts& slot, const ProvenanceMap& origins,
                           bool sees_all_writes, PassFlow& flow);

}  // namespace wg::capture
