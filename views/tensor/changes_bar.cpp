#include "views/tensor/changes_bar.h"

#include <QCheckBox>
#include <algorithm>

#include "capture/analysis/values/changes.h"
#include "views/common/widgets.h"

namespace wg {

using capture::ElementRange;

ChangesBar::ChangesBar(const std::function<void()>& next_clicked, const std::function<void()>& marking_changed)
    : amount_(make_link({}, next_clicked)), mark_(new QCheckBox("Mark")) {
  auto* row = new QHBoxLayout(this);
  row->setContentsMargins(0, 0, 0, 0);
  row->addWidget(amount_);
  row->addWidget(mark_);
  amount_->setObjectName("changes");
  amount_->setToolTip("Go to the next range that the pass changed");
  mark_->setObjectName("mark changes");
  mark_->setToolTip("Fade what the pass left alone, and tint what it changed");
  mark_->setChecked(true);
  connect(mark_, &QCheckBox::toggled, this, marking_changed);
  set_reading({});
}

void ChangesBar::set_reading(const Reading& reading) {
  changed_ = std::make_shared<const std::vector<ElementRange>>(reading.changed);
  is_partial_ = !changed_->empty() && changed_->front() != ElementRange{0, element_count(reading.value->shape)};
  setVisible(reading.changes.has_value());
  if (reading.changes) amount_->setText("Changed " + qs(capture::describe_changes(*reading.changes)));
  amount_->setEnabled(!changed_->empty());
  mark_->setVisible(is_partial_);
}

std::shared_ptr<const std::vector<ElementRange>> ChangesBar::marked() const {
  return is_partial_ && mark_->isChecked() ? changed_ : nullptr;
}

std::optional<int64_t> ChangesBar::next_after(std::optional<int64_t> element) const {
  if (changed_->empty()) return std::nullopt;
  const auto next = std::ranges::upper_bound(*changed_, element.value_or(-1), {}, &ElementRange::first);
  return (next == changed_->end() ? changed_->front() : *next).first;
}

std::optional<int64_t> ChangesBar::better_than(std::optional<int64_t> element) const {
  if (!is_partial_) return std::nullopt;
  const auto range = std::ranges::upper_bound(*changed_, element.value_or(-1), {}, &ElementRange::end);
  if (element && range != changed_->end() && range->first <= *element) return std::nullopt;
  return changed_->front().first;
}

}  // namespace wg
