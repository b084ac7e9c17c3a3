// Goes back through a capture's passes and copies to whatever last wrote an element.
#pragma once

#include "capture/analysis/memory/range_map.h"
#include "capture/analysis/values/slot_reader.h"
#include "capture/store/placements.h"
#include "capture/store/value_scans.h"

namespace wg::capture {

// An element in memory.
struct Spot {
  MemoryRange bytes;
  bool is_located = true;  // If not, it is any NaN or infinity of a tensor that starts there.
  ElementValue value;
  bool is_in_scratch = false;
};

Spot spot_of(const SlotFacts& slot, std::optional<int64_t> element, const ElementValue& value);

// With neither a transfer nor a pass, nothing was seen to write it.
struct Writing {
  std::optional<Transfer> transfer;
  Pass pass;
  PassFacts facts;
  int64_t slot = 0;
  std::optional<int64_t> element;
  bool is_sure = true;
  bool is_fresh = false;  // Nothing has written it since it was allocated.
};

// It only ever moves back, so a whole chain of searches reads each pass once.
class WriterSearch {
 public:
  // Starts with the pass itself, or just before it.
  WriterSearch(const Reader& reader, SlotReader& slots, const Pass& from, bool includes_it, const Progress& progress);

  Writing find(const Spot& spot);

 private:
  enum class Answer { No, Perhaps, Yes };

  std::optional<Pass> peek();
  // The spot as a place in another buffer. It is unchanged unless that lies in the same allocation.
  Spot seen_through(Id buffer, Spot spot) const;
  std::optional<Writing> look_at(const Pass& pass, const Spot& spot);
  Answer has_written(const PassFacts& pass, const SlotFacts& slot, int64_t element, const Spot& spot) const;
  Answer has_lasted(const SlotFacts& slot, int64_t element, const Spot& spot) const;

  const Reader& reader_;
  SlotReader& slots_;
  const Progress& progress_;
  BufferPlaces places_;
  TransferCursor transfers_;
  Id run_;
  Id next_;
  std::vector<Pass> batch_;  // Up to `next_`.
};

}  // namespace wg::capture
