// One tensor as A, as B and as B − A, side by side, with the three numbers at one element.
#pragma once

#include <array>

#include "views/compare/compare_rows.h"
#include "views/tensor/plots.h"

class QLabel;

namespace wg {

class ContentOrReason;
class SlicePicker;

class ValuePair : public QWidget {
 public:
  ValuePair();

  // The change is one of those that `compared` holds. A null one shows nothing.
  void show_change(std::shared_ptr<const Compared> compared, const capture::TensorChange* change);

 private:
  using Values = std::array<capture::Value, 3>;

  void show_values(Values values, const Shape& index);
  void show_slices();
  void apply_scale();
  void pick(int64_t row, int64_t column);

  std::shared_ptr<const Compared> compared_;
  const capture::TensorChange* change_ = nullptr;
  std::optional<Values> values_;
  ScaleChoice choice_;
  ContentOrReason* body_ = nullptr;
  SlicePicker* picker_ = nullptr;
  std::array<QLabel*, 3> titles_{};
  std::array<TensorPlots*, 3> plots_{};
  Jobs value_jobs_, element_jobs_;
};

}  // namespace wg
