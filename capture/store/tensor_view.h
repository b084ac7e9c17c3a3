// How the elements of a recorded pass's tensor lie in its binding, which runs from the first of them to the last.
#pragma once

#include <optional>

#include "capture/store/specials.h"
#include "engine/tensor/tensor.h"

namespace wg::capture {

struct TensorView {
  DType dtype = DType::U8;
  Shape shape;    // As the program sees it.
  Shape strides;  // In elements. None is negative, and a broadcast axis has 0.
  Certainty type_source = Certainty::Guessed;
  Certainty extent_source = Certainty::Guessed;

  // Those that lie in memory, so a broadcast axis counts once.
  int64_t stored_count() const;
  // From the first element to the last, with any gaps.
  int64_t span() const;
  bool has_gaps() const { return stored_count() != span(); }
  // The shape of its snapshots, which hold the binding's bytes as they lie: the axes by falling stride, or one axis
  // over the whole span where there are gaps.
  Shape stored_shape() const;

  // Between the program's index and an element of a snapshot. Nothing for one that lies in a gap.
  int64_t element_at(const Shape& index) const;
  std::optional<Shape> index_of(int64_t element) const;
};

}  // namespace wg::capture
