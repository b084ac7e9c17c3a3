// Finds where the NaNs and infinities of a format 1 capture lie: in its bytes, or else by its counts and its faults.
#pragma once

#include <map>

#include "capture/store/database.h"
#include "capture/store/float_search.h"

namespace wg::capture::format_1 {

// The capture has been given the tables of format 2, and still has the faults of format 1.
class RunFinder {
 public:
  explicit RunFinder(const Database& database);

  // From the bytes in these ranges of a value that has them. `magnitudes` may be null.
  std::vector<SpecialRun> search(const Value& value, const FloatLayout& layout, const std::vector<ByteRange>& ranges,
                                 Magnitudes* magnitudes) const;
  // What the old faults say that the pass wrote. Each gives its first element and a count.
  std::vector<SpecialRun> written_by_faults(Id pass, const SlotFacts& slot, const Value& after) const;
  // For a value with no bytes, of which `written` are known.
  std::vector<SpecialRun> from_statistics(const Value& value, const std::vector<SpecialRun>& written) const;

 private:
  const Database& database_;
  // Statistics do not give an infinity's sign. Without a +Inf among the old faults, it is taken for a mask's.
  bool has_positive_infinity_ = false;
  std::multimap<std::pair<Id, int64_t>, Fault> faults_;  // By pass and slot.
};

}  // namespace wg::capture::format_1
