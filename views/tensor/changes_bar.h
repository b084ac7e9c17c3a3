// What the pass changed at the shown slot: how much, a way through the ranges, and whether they stand out.
#pragma once

#include <QWidget>

#include "views/tensor/forms.h"

class QCheckBox;
class QPushButton;

namespace wg {

class ChangesBar : public QWidget {
 public:
  ChangesBar(const std::function<void()>& next_clicked, const std::function<void()>& marking_changed);

  void set_reading(const Reading& reading);
  // Null unless the pass changed a part of the value, and the user wants that marked.
  std::shared_ptr<const std::vector<capture::ElementRange>> marked() const;
  // The start of the first range after the element, going round at the end.
  std::optional<int64_t> next_after(std::optional<int64_t> element) const;
  // Where to look first, unless the element is among the changed ones already.
  std::optional<int64_t> better_than(std::optional<int64_t> element) const;

 private:
  QPushButton* amount_;
  QCheckBox* mark_;
  std::shared_ptr<const std::vector<capture::ElementRange>> changed_;
  bool is_partial_ = false;
};

}  // namespace wg
