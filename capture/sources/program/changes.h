// What a pass did to a binding, from its bytes before and after.
#pragma once

#include "capture/store/records.h"

namespace wg::capture {

class Changes {
 public:
  struct Written {
    int64_t count = 0;
    std::vector<int64_t> first_elements;  // the first few, as flat indices
  };

  explicit Changes(DType dtype) : dtype_(dtype), width_(size_in_bytes(dtype, 1)) {}

  // Stretches of the binding in ascending order, each starting `offset` bytes into it, on an element.
  void compare(int64_t offset, ByteSpan before, ByteSpan after, bool may_be_non_finite);

  std::vector<ByteRange> ranges;  // whole elements; past a thousand, the nearest are merged
  Written nans;
  Written infinities;
  Written negative_infinities;
  Written rewritten;  // short runs of NaN or +Inf that stayed as they were between changed elements

  // Whether the changed bytes look like noise as this type, as those of any other do. Arithmetic makes few kinds of
  // NaN, and no tensor is full of both tiny and huge numbers.
  bool seem_of_another_type() const;

 private:
  void note(double value, ByteSpan element);
  void note_unchanged(int64_t offset, ByteSpan elements);
  void add(const ByteRange& range);

  DType dtype_;
  int64_t width_;
  int64_t merged_gap_ = 0;
  int64_t odd_nans_ = 0;
  int64_t tiny_ = 0;
  int64_t huge_ = 0;
  int64_t searched_ = 0;
};

}  // namespace wg::capture
