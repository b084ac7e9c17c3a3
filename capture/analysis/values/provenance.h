// Remembers where the NaNs and infinities in each buffer came from, as passes are examined in order.
#pragma once

#include <map>

#include "capture/store/value_facts.h"

namespace wg::capture {

struct Provenance {
  enum class Kind {
    Fault,      // It has been reported, or follows from something that has.
    OnPurpose,  // A mask or a sentinel.
    Mentioned,  // No pass was seen to write it, and a warning has said so.
    OldFill,    // The rest of a fill, of which a pass overwrote a part.
    LeftAlone,  // `kernel` changed the binding elsewhere, so these bytes are none of its output.
  };
  Kind kind = Kind::Fault;
  Id kernel = 0;
};

// NaN, +Inf and -Inf are tracked apart, so one that replaces another is of unknown origin.
class ProvenanceMap {
 public:
  void set(const Binding& binding, const SpecialRun& run, const Provenance& origin);
  // Whether any byte of the run has such an origin, and whether all have.
  bool any(const Binding& binding, const SpecialRun& run, Provenance::Kind kind) const;
  bool all(const Binding& binding, const SpecialRun& run, Provenance::Kind kind, Id kernel = 0) const;
  // A pass has overwritten what the binding held before, except where `remaining` lie.
  void keep_only(const Binding& binding, int64_t size, const std::vector<SpecialRun>& remaining);

 private:
  struct Stretch {
    int64_t end = 0;
    Provenance origin;
  };
  using Stretches = std::map<int64_t, Stretch>;  // By their first byte in the buffer. They never overlap.
  static void erase(Stretches& stretches, int64_t begin, int64_t end);
  // Calls visit(begin, stretch) for those that overlap the run, in order.
  template <typename Visit>
  void for_each_over(const Binding& binding, const SpecialRun& run, const Visit& visit) const;

  std::map<std::pair<Id, Special>, Stretches> buffers_;
};

}  // namespace wg::capture
