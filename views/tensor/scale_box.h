// Chooses a plot's range of values, and whether its scale is logarithmic.
#pragma once

#include <QWidget>
#include <functional>

#include "views/tensor/value_scale.h"

class QComboBox;

namespace wg {

class ScaleBox : public QWidget {
 public:
  explicit ScaleBox(std::function<void(const ScaleChoice&)> changed);

 private:
  void take_range();

  std::function<void(const ScaleChoice&)> changed_;
  QComboBox* range_;
  ScaleChoice choice_;
  QString taken_;
};

}  // namespace wg
