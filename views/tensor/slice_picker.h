// Chooses two axes of a shape to show, with a slider for each of the rest.
#pragma once

#include <QWidget>
#include <functional>

#include "capture/analysis/values/slices.h"

class QHBoxLayout;

namespace wg {

class SlicePicker : public QWidget {
 public:
  explicit SlicePicker(std::function<void()> changed);

  // The slice stays as it is while the shape does. A program's long vector is wrapped into rows, and its picture is
  // shown a channel at a time.
  void set_shape(const Shape& shape, bool is_raw_range);
  // Moves the sliders to the element. Neither of these calls `changed`.
  void set_index(const Shape& index);
  const capture::Slice& slice() const { return slice_; }

 private:
  void rebuild();
  void add_axis_box(const QString& title, int capture::Slice::*own, int capture::Slice::*other);
  void add_wrap_box();
  void add_slider(size_t axis);

  std::function<void()> changed_;
  QHBoxLayout* row_;
  Shape shape_;
  bool is_raw_range_ = false;
  capture::Slice slice_;
};

}  // namespace wg
