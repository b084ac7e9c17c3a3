// Remembers where the NaNs and infinities in each buffer came from, as passes are examined in order.
#pragma once

#include <array>

#include "capture/analysis/values/lineage.h"
#include "capture/store/value_facts.h"

namespace wg::capture {

struct Provenance {
  enum class Kind {
    Fault,      // It is one if it reaches anything, or follows from such a one.
    OnPurpose,  // A mask or a sentinel, or what may be one.
    Mentioned,  // No pass was seen to write it, and a warning has said so.
    OldFill,    // The rest of a fill, of which a pass overwrote a part.
    LeftAlone,  // `kernel` changed the binding elsewhere, so these bytes are none of its output.
  };
  Kind kind = Kind::Fault;
  Id kernel = 0;
  std::shared_ptr<Holding> holding;  // Null where nothing depends on how far it goes.
  SpecialRun run;                    // As it was set. A part may have been overwritten since.
};

inline constexpr std::array kNonFinite{Special::Nan, Special::Inf, Special::NegativeInf};

// NaN stands for both its sorts.
inline Special tracked_kind(const SpecialRun& run) { return run.is_nan() ? Special::Nan : run.kind; }

// NaN, +Inf and -Inf are tracked apart, so one that replaces another is of unknown origin.
class ProvenanceMap {
 public:
  void set(const Binding& binding, const SpecialRun& run, Provenance origin);
  // Whether any byte of the run has such an origin, and whether all have.
  bool any(const Binding& binding, const SpecialRun& run, Provenance::Kind kind) const;
  bool all(const Binding& binding, const SpecialRun& run, Provenance::Kind kind, Id kernel = 0) const;
  // Each once.
  void add_holdings(const MemoryRange& range, Special kind, Holdings& holdings) const;
  // The runs that the binding holds by this map, with offsets from its start. Where they are cut, counts are estimates.
  std::vector<SpecialRun> runs_in(const Binding& binding) const;
  bool any_over(const MemoryRange& range) const;
  bool empty() const;

  // A pass has overwritten what the binding held before, except where `remaining` lie.
  void keep_only(const Binding& binding, int64_t size, const std::vector<SpecialRun>& remaining);
  void erase(const Binding& binding, const SpecialRun& run);
  void erase(const MemoryRange& range);
  // From a buffer of 0 it only erases.
  void copy(const MemoryRange& source, const MemoryRange& target);

 private:
  RangeMap<Provenance>& map_of(Special kind) { return maps_.at(static_cast<size_t>(kind)); }
  const RangeMap<Provenance>& map_of(Special kind) const { return maps_.at(static_cast<size_t>(kind)); }

  std::array<RangeMap<Provenance>, kSpecialCount> maps_;
};

inline MemoryRange range_of(const Binding& binding, const SpecialRun& run) {
  return {binding.buffer, binding.offset + run.offset, binding.offset + run.end()};
}

}  // namespace wg::capture
