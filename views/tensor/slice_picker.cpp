#include "views/tensor/slice_picker.h"

#include <QComboBox>
#include <QSlider>
#include <QSpinBox>
#include <climits>

#include "views/common/widgets.h"

namespace wg {

using capture::Slice;

SlicePicker::SlicePicker(std::function<void()> changed) : changed_(std::move(changed)), row_(new QHBoxLayout(this)) {
  row_->setContentsMargins(0, 0, 0, 0);
}

void SlicePicker::set_shape(const Shape& shape, bool is_raw_range) {
  constexpr int64_t kLongestColumn = 64;
  constexpr int64_t kMostChannels = 4;
  if (shape == shape_ && is_raw_range == is_raw_range_ && row_->count() > 0) return;
  shape_ = shape;
  is_raw_range_ = is_raw_range;
  // The last two axes that have something to show; a vector reads best as a column.
  slice_ = {.index = Shape(shape.size())};
  if (is_raw_range && shape.size() == 1 && shape[0] > kLongestColumn) slice_.wrap = capture::default_wrap(shape[0]);
  const bool has_channels = is_raw_range && shape.size() > 2 && shape.back() <= kMostChannels;
  for (int axis = 0; axis < std::ssize(shape) - (has_channels ? 1 : 0); ++axis) {
    if (shape[axis] > 1) slice_.row_axis = std::exchange(slice_.column_axis, axis);
  }
  if (slice_.row_axis < 0) std::swap(slice_.row_axis, slice_.column_axis);
  rebuild();
}

void SlicePicker::set_index(const Shape& index) {
  slice_.index = index;
  if (slice_.wrap == 0) rebuild();
}

void SlicePicker::rebuild() {
  clear_layout(row_);
  if (slice_.wrap > 0) return add_wrap_box();
  add_axis_box("Rows", &Slice::row_axis, &Slice::column_axis);
  add_axis_box("Columns", &Slice::column_axis, &Slice::row_axis);
  for (int axis = 0; axis < std::ssize(shape_); ++axis) {
    if (shape_[axis] > 1 && axis != slice_.row_axis && axis != slice_.column_axis) add_slider(axis);
  }
  row_->addStretch();
}

void SlicePicker::add_axis_box(const QString& title, int Slice::*own, int Slice::*other) {
  auto* box = new QComboBox;
  box->setObjectName(title);
  box->addItem("none");
  for (size_t axis = 0; axis < shape_.size(); ++axis) box->addItem(QString("axis %1 (%2)").arg(axis).arg(shape_[axis]));
  box->setCurrentIndex(slice_.*own + 1);
  connect(box, &QComboBox::activated, this, [this, own, other](int item) {
    if (slice_.*other == item - 1) slice_.*other = slice_.*own;
    slice_.*own = item - 1;
    rebuild();
    changed_();
  });
  row_->addWidget(make_label(title, "muted"));
  row_->addWidget(box);
  row_->addSpacing(4);
}

void SlicePicker::add_wrap_box() {
  auto* length = new QSpinBox;
  length->setObjectName("row length");
  length->setToolTip("The program gives no shape, so the elements are laid out in rows of this many");
  length->setKeyboardTracking(false);
  length->setRange(1, static_cast<int>(std::min<int64_t>(shape_[0], INT_MAX)));
  length->setValue(static_cast<int>(slice_.wrap));
  connect(length, &QSpinBox::valueChanged, this, [this](int wrap) {
    slice_.wrap = wrap;
    changed_();
  });
  row_->addWidget(make_label("Row length", "muted"));
  row_->addWidget(length);
  row_->addStretch();
}

void SlicePicker::add_slider(size_t axis) {
  const int last = static_cast<int>(std::min<int64_t>(shape_[axis] - 1, INT_MAX));
  auto* slider = new QSlider(Qt::Horizontal);
  auto* number = new QSpinBox;
  slider->setMaximumWidth(160);
  slider->setRange(0, last);
  number->setRange(0, last);
  number->setObjectName(QString("axis %1").arg(axis));
  connect(slider, &QSlider::valueChanged, number, &QSpinBox::setValue);
  connect(number, &QSpinBox::valueChanged, slider, &QSlider::setValue);
  number->setValue(static_cast<int>(slice_.index[axis]));
  connect(number, &QSpinBox::valueChanged, this, [this, axis](int index) {
    slice_.index[axis] = index;
    changed_();
  });
  row_->addWidget(make_label(number->objectName(), "muted"));
  row_->addWidget(slider, 1);
  row_->addWidget(number);
  row_->addSpacing(4);
}

}  // namespace wg
