// Whether a pass wrote a NaN or an infinity that was there before it too. In a steady loop every output is like that,
// and so is stale data in the part of a large buffer that the pass never touches.
#pragma once

#include "capture/analysis/values/provenance.h"

namespace wg::capture {

enum class Rewrite {
  Written,
  Unsure,
  NotWritten,
  // Two kinds of NotWritten that are worth remembering, since a later pass may change nothing and so show nothing.
  OldFill,
  LeftAlone,
};

// For one slot that has both snapshots.
class RewriteJudge {
 public:
  RewriteJudge(const PassFacts& pass, const SlotFacts& slot, const ProvenanceMap& origins);

  // `run` is one of those after the pass, and none of its elements changed.
  Rewrite judge(const SpecialRun& run) const;

 private:
  bool has_bound() const { return slot_.use.written_end >= 0; }
  bool overwrote_a_fill(const SpecialRun& run) const;
  bool is_row_padding(const SpecialRun& run) const;
  Rewrite judge_across_bound(const SpecialRun& run) const;
  Rewrite judge_beside_changes(const SpecialRun& run) const;
  Rewrite judge_without_changes(const SpecialRun& run) const;

  const PassFacts& pass_;
  const SlotFacts& slot_;
  const ProvenanceMap& origins_;
  int64_t changed_bytes_;
};

// Whether the run fills the binding from some way in to its end, as room that a program has yet to use may be filled.
bool is_unused_tail(const PassFacts& pass, const Contents& contents, const SpecialRun& run);
// Whether the run lies further into a binding than the pass's invocations are likely to reach.
bool is_far(const PassFacts& pass, const SlotFacts& slot, const SpecialRun& run);
// Whether the run lies among bytes of another type than the guessed one. Those give odd NaNs every few hundred
// elements.
bool is_noise(const SlotFacts& slot, const Contents& contents, const SpecialRun& run);

}  // namespace wg::capture
