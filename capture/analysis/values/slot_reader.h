// The slots of a pass with what they held, alike for a model's run and for a recording.
#pragma once

#include "capture/store/fact_reader.h"
#include "engine/base/progress.h"

namespace wg::capture {

// For one thread.
class SlotReader {
 public:
  explicit SlotReader(const Reader& reader) : reader_(reader), facts_(reader) {}

  // A slot with no snapshots has its binding alone. Where the capture does not say where NaNs and infinities lie, each
  // kind gets one run that is not located, and every infinity counts as +Inf.
  PassFacts of(const Pass& pass);

 private:
  const Reader& reader_;
  FactReader facts_;
};

const SlotFacts* find_slot(const PassFacts& pass, int64_t slot);

// An element's index in the program's own shape. Nothing for one that lies in a gap of the slot's view.
std::optional<Shape> index_in(const SlotFacts& slot, int64_t element);

// What the element holds. Without the bytes, that is known only where the statistics imply it. Between the first and
// the last of several NaNs or infinities it is taken for one of them, and `is_sure` is false.
struct ElementValue {
  std::optional<double> number;
  bool is_sure = true;

  bool is_finite() const { return !number || std::isfinite(*number); }
};
ElementValue element_value(const Reader& reader, const Contents& contents, int64_t element);

// The first NaN, or else the first infinity. Nothing where there is none, or its place is unknown.
std::optional<int64_t> first_non_finite(const Reader& reader, const Contents& contents, bool is_nan,
                                        const Progress& progress);

}  // namespace wg::capture
